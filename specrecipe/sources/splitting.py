"""Text that is split into words as a shell splits it, where nothing else of a shell applies."""

import re
import shlex

from specrecipe.recipe.source import Problem, RecipeError, Scalar
from specrecipe.sources.places import Finder

WORD = re.compile(r"""(?:\0[^\0]*\0|'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|[^\s'"\\])++|\S""", re.DOTALL)


def split_words(text: Scalar) -> list[Scalar]:
    finder = Finder(text)
    return [word for match in WORD.finditer(text) for word in unquoted(match, finder)]


def unquoted(match: re.Match[str], finder: Finder) -> list[Scalar]:
    """Empty for a backslash that only continues a line."""
    place = finder.place(*match.span())
    try:
        return [Scalar.at(place, word) for word in shlex.split(match[0].replace("\\\n", ""))]
    except ValueError:
        message = "A quote or an escape opens and never closes."
        raise RecipeError(Problem(place, message, "Close it, or remove it.", "broken-command")) from None
