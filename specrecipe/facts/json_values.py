"""Values inside a JSON flag, as vLLM's configuration classes read them."""

import math
from typing import Any

_TRUE_WORDS = ("1", "1.0", "t", "true", "y", "yes", "on")
_FALSE_WORDS = ("0", "0.0", "f", "false", "n", "no", "off")


def truth(value: Any) -> bool | None:
    """A JSON value as pydantic reads it for a boolean field."""
    word = str(value).lower()
    return True if word in _TRUE_WORDS else False if word in _FALSE_WORDS else None


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def integer(value: Any) -> int | None:
    """A JSON value as pydantic reads it for an integer field."""
    result = number(value)
    return int(result) if result is not None and result.is_integer() else None
