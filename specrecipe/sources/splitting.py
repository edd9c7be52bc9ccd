"""Splitting text into words with a shell's quoting rules, but without any expansion."""

import re
import shlex

from specrecipe.base.sizes import MAX_VALUES
from specrecipe.recipe.source import Problem, RecipeError, Scalar
from specrecipe.sources.allowance import TooManyWordsError
from specrecipe.sources.invocation import UNRESOLVED
from specrecipe.sources.places import Finder

WORD = re.compile(r"""(?:\0[^\0]*\0|'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|[^\s'"\\])++|\S""", re.DOTALL)


def within_the_limit(text: Scalar) -> Scalar:
    if len(text.split(maxsplit=MAX_VALUES)) > MAX_VALUES:
        raise TooManyWordsError
    return text


def split_words(text: Scalar) -> list[Scalar]:
    finder = Finder(within_the_limit(text))
    return [word for match in WORD.finditer(text) for word in unquoted(match, finder)]


def unquoted(match: re.Match[str], finder: Finder) -> list[Scalar]:
    """Empty for a backslash that only continues a line."""
    place = finder.place(*match.span())
    text = UNRESOLVED.sub(lambda stand_in: re.sub(r"""[\s'"\\]""", "", stand_in[0]), match[0].replace("\\\n", ""))
    try:
        return [Scalar.at(place, word) for word in shlex.split(text)]
    except ValueError:
        message = "A quote or an escape opens and never closes."
        raise RecipeError(Problem(place, message, "Close it, or remove it.", "broken-command")) from None
