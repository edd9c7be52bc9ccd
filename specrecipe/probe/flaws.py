"""Flaws that show in the text alone: it is empty, loops or is garbled."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

_SHORTEST_LOOP, _SHORTEST_RULE = 48, 160
_FEWEST_REPEATS, _MANY_REPEATS = 5, 32
_LONGEST_PERIOD = 800
_RULES = set("-=_*#~.─━═|:+ ")
_ROWS_OF_NUMBERS = re.compile(r"[-\d\s,.;|&\\()\[\]]*")
_ROW = re.compile(r"\d[^\n\]]*?\d[^\n\]\d]*[\n\]]")
_JUNK = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f\ufffd]")
# Scripts that are written together inside one word count as one. Symbols and Greek letters belong to none.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI")
_SPACED = "LATIN CYRILLIC ARABIC HEBREW DEVANAGARI BENGALI TAMIL TELUGU KANNADA MALAYALAM GUJARATI GEORGIAN ARMENIAN"


def flaw_in(text: str) -> str | None:
    text = text.strip()
    if not text:
        return "empty"
    if _garbled(text):
        return "garbled"
    return "looping" if _loops(text) else None


def is_beyond_excuse(text: str) -> bool:
    """Flaws that the audit cannot see.

    NaN logits give no text, or one repeated symbol, in the audit's prefill too. Correct tokens can be decoded wrongly.
    """
    tail = set(text.strip()[-12:])
    one_sign = len(tail) == 1 and not any(sign.isalnum() or sign in _RULES for sign in tail)
    return not tail or one_sign or _has_broken_characters(text)


def loop_in(items: Sequence[object]) -> tuple[int, int]:
    """The start and period of the longest ending that is one phrase five times or more, or else (length, 0)."""
    start = count = len(items)
    found = 0
    for period in range(1, min(count // _FEWEST_REPEATS, _LONGEST_PERIOD) + 1):
        if items[-period:] == items[-2 * period : -period] and (
            start == count or count - start < _FEWEST_REPEATS * period
        ):
            at = count - 2 * period
            while at and items[at - 1] == items[at - 1 + period]:
                at -= 1
            if at < start and count - at >= _FEWEST_REPEATS * period:
                start, found = at, period
    return start, found


def _loops(text: str) -> bool:
    if len(text) < _SHORTEST_LOOP:
        return len(text) >= 12 and len(set(text)) == 1
    tail = text[loop_in(text)[0] :]
    if len(tail) < (_SHORTEST_RULE if set(tail) <= _RULES and len(tail) < len(text) else _SHORTEST_LOOP) or _in_a_grid(
        text, tail
    ):
        return False
    return 3 * len(tail) >= len(text) or tail.count(tail[: len(tail) // _MANY_REPEATS]) >= _MANY_REPEATS // 2


def _in_a_grid(text: str, tail: str) -> bool:
    """Rows of numbers may repeat in a correct answer."""
    match = _ROWS_OF_NUMBERS.match(text[::-1])
    ending = text[len(text) - match.end() :] if match else ""
    return len(ending) >= len(tail) and any(map(str.isdigit, tail)) and bool(_ROW.search(ending[:2000]))


def _garbled(text: str) -> bool:
    """Broken characters, or the mix of writing systems that comes of sampling tokens at random."""
    if _has_broken_characters(text):
        return True
    if text.isascii():
        return False
    scripts = [_script(character) for character in text]
    jumps = sum(a != b for a, b in pairwise(scripts) if a and b)
    return len(set(scripts) - {""}) >= 3 and jumps >= max(3, len(text) / 100)


def _has_broken_characters(text: str) -> bool:
    junk = len(_JUNK.findall(text))
    return junk >= 3 and junk > 0.01 * len(text)


@cache
def _script(character: str) -> str:
    name = unicodedata.name(character, "?").split()[0] if character.isalpha() else ""
    return "CJK" if name in _UNSPACED else name if name in _SPACED.split() else ""
