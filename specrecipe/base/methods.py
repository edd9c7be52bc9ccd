"""Kinds of speculative method."""

NGRAM_METHODS = ("ngram", "ngram_gpu")
# These draft from text already seen: they load no weights, and on new text they may propose nothing.
LOOKUP_METHODS = (*NGRAM_METHODS, "suffix")
