"""What is wrong with a text on its face: it is empty, loops or is garbled."""

import re
import unicodedata
from functools import cache
from itertools import pairwise

_SHORTEST_LOOP = 48
_FEWEST_REPEATS = 5
_LONGEST_TAIL = 4000
_JUNK = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f\ufffd]")
# Scripts that are written together, or with Latin, inside one word.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "THAI", "IDEOGRAPHIC")
_LATIN_LIKE = ("GREEK", "MODIFIER", "MATHEMATICAL", "DOUBLE-STRUCK", "MICRO", "FULLWIDTH")


def flaw_in(text: str) -> str | None:
    text = text.strip()
    if not text:
        return "empty"
    if _garbled(text):
        return "garbled"
    return "looping" if _loops(text) else None


def _loops(text: str) -> bool:
    """The second half of the text, or a long tail of it, is one phrase again and again."""
    tail = text[-min(max(len(text) // 2, _SHORTEST_LOOP), _LONGEST_TAIL) :]
    if len(tail) < _SHORTEST_LOOP:
        return len(tail) >= 12 and len(set(tail)) == 1
    periods = range(1, min(len(tail) // 2, len(text) // _FEWEST_REPEATS) + 1)
    return any(
        tail.startswith(tail[period:]) and text[-_FEWEST_REPEATS * period :] == text[-period:] * _FEWEST_REPEATS
        for period in periods
    )


def _garbled(text: str) -> bool:
    """Broken characters, or the salad of scripts that comes of sampling tokens at random."""
    junk = len(_JUNK.findall(text))
    if junk >= 3 and junk > 0.01 * len(text):
        return True
    if text.isascii():
        return False
    scripts = [_script(character) for character in text]
    jumps = sum(a != b for a, b in pairwise(scripts) if a and b)
    return len(set(scripts) - {""}) >= 3 and jumps >= max(3, len(text) / 100)


@cache
def _script(character: str) -> str:
    if not character.isalpha():
        return ""
    name = unicodedata.name(character, "LATIN").split()[0]
    return "CJK" if name in _UNSPACED else "LATIN" if name in _LATIN_LIKE else name
