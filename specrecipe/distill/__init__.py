"""Drafter training: the only package that imports torch and transformers."""
