"""What a checkpoint's name shows: which model it is a copy of, and which known name it may be a typo for."""

import re
from collections.abc import Iterable
from functools import cache

Stem = tuple[str, ...]

_QUANTIZATION = re.compile(
    r"([-_.](bf16|(nv|mx)?fp[48](a16)?|int[48]|w\d+a\d+|[wa]|awq|gptq|quark|quantized|dynamic|block|qat|ct))+$"
)
_LONGEST_NAME = 96  # on the hub
_WORD = re.compile(r"[a-z]+|\d+")
# In a shorter word one letter tells real models apart, as in GLM-4.5V, or in Gemma's -it and -pt.
_SHORTEST_MISSPELT_WORD = 4


@cache
def stem(model: str) -> Stem:
    """The words and numbers in the name, without the owner and any quantization suffix."""
    name = model.rstrip("/").rpartition("/")[2][:_LONGEST_NAME].lower().removeprefix("meta-")
    return tuple(_WORD.findall(_QUANTIZATION.sub("", name)))


def stems_in(model: str, known: Iterable[Stem]) -> set[Stem]:
    """The known stems in the name, except those that are part of a longer match.

    For example, GLM-5.2-tuned matches GLM-5.2 and not GLM-5.
    """
    words = stem(model)
    found = {one for one in known if _holds(words, one)}
    return {one for one in found if not any(other != one and _holds(other, one) for other in found)}


def sizes_in(model: str) -> list[str]:
    """The sizes in the name, such as 70B. Sizes under 3B are ignored, since they may be the size of a drafter."""
    sizes = re.findall(r"(?<![A-Z\d.])\d+(?:\.\d+)?B(?![A-Z\d])", model.rstrip("/").rpartition("/")[2].upper())
    return [size for size in sizes if float(size[:-1]) >= 3]


def _holds(words: Stem, part: Stem) -> bool:
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(words)} "


def meant_by(typed: str, known: Iterable[str]) -> str | None:
    """The known name that differs only in separators or by one letter. A different number means another model."""
    names = {name.lower(): name for name in known}
    if typed.lower() in names:  # the hub ignores case
        return None
    words, vocabulary = _WORD.findall(typed.lower()), set(_WORD.findall(" ".join(names)))
    alike = (name for name in names if abs(len(name) - len(typed)) <= 3)
    return next((names[name] for name in alike if _is_slip(words, _WORD.findall(name), vocabulary)), None)


def _is_slip(typed: list[str], right: list[str], vocabulary: set[str]) -> bool:
    """A word from another known name is not a typo. For example, Ring and Ling are both models."""
    if "".join(typed) == "".join(right):
        return True
    if len(typed) != len(right):
        return False
    differing = [(ours, theirs) for ours, theirs in zip(typed, right, strict=True) if ours != theirs]
    return len(differing) == 1 and differing[0][0] not in vocabulary and _is_one_letter_off(*differing[0])


def _is_one_letter_off(typed: str, right: str) -> bool:
    """A letter is added, dropped, replaced, or swapped with the next."""
    if not right.isalpha() or len(right) < _SHORTEST_MISSPELT_WORD:
        return False
    while typed and typed[:1] == right[:1]:
        typed, right = typed[1:], right[1:]
    return right in (typed[1:], right[:1] + typed, right[:1] + typed[1:], typed[:2][::-1] + typed[2:])
