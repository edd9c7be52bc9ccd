"""Setting or removing one key of a YAML text by replacing its span, so that every other character stays."""

import re
from collections.abc import Mapping
from typing import Any

from specrecipe.recipe.source import Location, MappingNode, Scalar
from specrecipe.yaml_text import flow_scalar

ABSENT: Any = object()
"""Pass this as the value to remove the key."""

_KEY = re.compile(r"""(?:"[^"]*"|'[^']*'|[^:]*)[ \t]*:?""")
_PLAIN_ANYWHERE = re.compile(r"[\w.%+/-]+")
_FIRST_INDENT = re.compile(r"^\w[^\r\n]*:[^\r\n]*\s*?[\r\n]( +)\w", re.MULTILINE)


def spliced(root: MappingNode, route: tuple[str, ...], value: Any) -> str:
    """The text that `root` was read from, with the value at this route."""
    key, below = route[0], route[1:]
    entry, old = _own_entry(root, key), root.get(key)
    if below and entry and is_own_mapping(root, key):
        return spliced(root[key], below, value)
    if value is ABSENT and not below and entry and _may_lose_a_key(root):
        return _removed(root, entry)
    # A value from an alias or a merge key is shared, so it is replaced with a changed copy.
    new = _changed(old, below, value)
    return _replaced(entry, new) if entry else _added(root, key, new, levels=0 if key in root else len(below))


def is_own_mapping(parent: MappingNode, key: str) -> bool:
    """Whether the key's mapping is written below it, and does not come through an alias."""
    entry, value = _own_entry(parent, key), parent.get(key)
    return entry is not None and isinstance(value, MappingNode) and entry.contains(value.place)


def _own_entry(mapping: MappingNode, key: str) -> Location | None:
    place = mapping.places.get(key)
    return place if place and mapping.place.contains(place) else None


def _may_lose_a_key(mapping: MappingNode) -> bool:
    """Whether a key can be deleted. If not, it is set to null.

    An emptied section would remove its inherited values, and a `<<` merge would bring the key back.
    """
    return len(mapping) > 1 and "<<" not in mapping.place.text


def _changed(old: Any, route: tuple[str, ...], value: Any) -> Any:
    if not route:
        return None if value is ABSENT else value
    old = old if isinstance(old, dict) else {}
    return {**old, route[0]: _changed(old.get(route[0]), route[1:], value)}


def _replaced(entry: Location, value: Any) -> str:
    text, key = entry.source.text, _KEY.match(entry.text)
    assert key is not None  # the pattern matches any text
    colon = Location(entry.source, entry.start, entry.start + key.end())
    key_line = colon.to_end_of_line()
    after_colon = text[colon.end : min(key_line.end, entry.end)]
    if after_colon.strip() and not after_colon.lstrip().startswith("#"):
        return text[: colon.end + len(after_colon) - len(after_colon.lstrip())] + _inline(value) + text[entry.end :]
    if entry.end <= key_line.end:
        return f"{text[: colon.end]} {_inline(value)}{text[entry.end :]}"
    # The old value starts on a later line. A comment after the key stays, and so does what closes a flow mapping.
    rest = text[entry.end : entry.to_end_of_line().end]
    if re.match(r"\s*(#|$)", rest):
        return f"{text[: colon.end]} {_inline(value)}{after_colon}{text[entry.end + len(rest) :]}"
    return f"{text[: colon.end]} {_inline(value)}{text[entry.end :]}"


def _removed(mapping: MappingNode, entry: Location) -> str:
    source, text = entry.source, entry.source.text
    if not mapping.flow:
        last_line = source.position(entry.end)[0]
        if last_line < len(source.line_starts):
            return text[: source.whole_line(entry.line).start] + text[source.line_starts[last_line] :]
        return text[: source.whole_line(entry.line - 1).end]
    if comma := re.compile(r"((?:\s|#[^\r\n]*)*+),[ \t]*").match(text, entry.end):
        return text[: entry.start] + comma[1].lstrip(" ") + text[comma.end() :]
    return re.sub(r",[ \t]*\Z", "", text[: entry.start]) + text[entry.end :]


def _added(mapping: MappingNode, key: str, value: Any, levels: int) -> str:
    """In a block mapping, the first `levels` of the value become blocks too."""
    place, text = mapping.place, mapping.place.source.text
    if mapping.flow:
        entry = _inline({key: value})[1:-1]
        if ends := [own.end for name in mapping if (own := _own_entry(mapping, name))]:
            return f"{text[: max(ends)]}, {entry}{text[max(ends) :]}"
        opening = text.index("{", place.start) + 1
        return text[:opening] + entry + (", " if mapping else "") + text[opening:]
    line_break = match[0] if (match := re.search("\r\n?|\n", text)) else "\n"
    step = match[1] if (match := _FIRST_INDENT.search(text)) else "  "
    indent = " " * (place.source.position(place.start)[1] - 1)
    lines = ""
    for _ in range(levels):
        lines += f"{line_break}{indent}{_key(key)}:"
        indent, ((key, value),) = indent + step, value.items()
    end = place.to_end_of_line().end
    return f"{text[:end]}{lines}{line_break}{indent}{_key(key)}: {_inline(value)}{text[end:]}"


def _key(key: object) -> str:
    return str(key) if str(key).isdecimal() else flow_scalar(str(key))


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, Scalar) and not value.quoted and _PLAIN_ANYWHERE.fullmatch(value):
        return str(value)
    return flow_scalar(str(value) if isinstance(value, str) else value)
