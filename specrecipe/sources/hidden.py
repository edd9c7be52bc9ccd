"""Values that a file refers to and does not hold."""

import re
from typing import Any

from specrecipe.facts.flags import json_of
from specrecipe.sources.invocation import PLACEHOLDER, UNRESOLVED, first_stand_in
from specrecipe.sources.recipe import texts_in

_IN_JSON = re.compile(rf'"(?:[^"\\]|\\.)*+"|{UNRESOLVED.pattern}|{PLACEHOLDER.pattern}')


def stand_in_of(value: Any) -> str:
    """What first stands for something in this value, or nothing."""
    return next(filter(None, map(first_stand_in, texts_in(value))), "")


def json_with_gaps(text: str) -> Any:
    """The text itself where it is no JSON, even with each stand-in as a string."""

    def quoted(match: re.Match[str]) -> str:
        inside = match[0][1:-1] if match[0].startswith('"') else match[0].replace("\\", "").replace('"', "'")
        return '"' + inside.replace("\0", "\\u0000") + '"'

    data = json_of(_IN_JSON.sub(quoted, text))
    return data if isinstance(data, dict) else text


def unexpanded_name(value: Any) -> str | None:
    """The variable in a reference that nothing has replaced."""
    texts = (UNRESOLVED.sub("", text) for text in texts_in(value))
    found = next(filter(None, (re.search(r"\$[{(]?([A-Z_]\w*)", text) for text in texts)), None)
    return found[1] if found else None
