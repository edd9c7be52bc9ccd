"""Changing values in a recipe file while its comments, layout and encoding stay."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq, merge_attrib
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.tokens import CommentToken

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.text import encoding_of
from specrecipe.files import write_atomically
from specrecipe.recipe.layers import layers_of
from specrecipe.recipe.merge import value_at
from specrecipe.recipe.reader import read_source

_BEFORE_THE_DOCUMENT = re.compile(r"(?:[ ]*(?:[#%].*)?\n)*---[ ]*(?:#.*)?\n")
_AFTER_VALUE = 2  # ruamel.yaml's slot for the comments that follow a mapping's value


def set_values(path: Path, values: Mapping[tuple[str, ...], Any]) -> None:
    """Make each route hold its value, in this file alone. None removes a key, an inherited one too."""
    source = read_source(path)
    bases = layers_of(source)[:-1]
    opening = match[0] if (match := _BEFORE_THE_DOCUMENT.match(source.text)) else ""
    yaml = _yaml_like(source.text)
    try:
        document = yaml.load(source.text.removeprefix(opening))
    except (YAMLError, ValueError) as error:
        raise SpecrecipeError(f"Cannot edit {path}: {error}", "Make the change by hand.") from None
    for route, value in values.items():
        inherited = [old for base in bases if (old := value_at(base.tree, route)) is not None]
        if value is None and not inherited:
            _delete(document, route)
        elif isinstance(value, Mapping):  # mappings merge, so what the bases give must be removed by name
            stale = {key for old in inherited if isinstance(old, dict) for key in old} - set(map(str, value))
            _put(document, route, {**value, **{int(key) if key.isdigit() else key: None for key in sorted(stale)}})
        else:
            _put(document, route, value)
    stream = io.StringIO()
    yaml.dump(document, stream)
    write_atomically(path, _encoded_like(path.read_bytes(), opening + stream.getvalue()))


def _yaml_like(text: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 2**30
    step = re.search(r"^\w.*:.*\n(?:\s*#.*\n)*( +)\w", text, re.MULTILINE)
    dash = re.search(r"^( *)\w.*:.*\n(?:\s*#.*\n)*\1( *)- ", text, re.MULTILINE)
    offset = len(dash[2]) if dash else 2
    yaml.indent(mapping=len(step[1]) if step else 2, sequence=offset + 2, offset=offset)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    return yaml


def _encoded_like(original: bytes, text: str) -> bytes:
    encoding = encoding_of(original)
    return (text.replace("\n", "\r\n") if "\r\n" in original.decode(encoding) else text).encode(encoding)


def _inline(value: Any) -> Any:
    node: CommentedMap | CommentedSeq
    if isinstance(value, Mapping):
        node = CommentedMap((key, _inline(item)) for key, item in value.items())
    elif isinstance(value, list | tuple):
        node = CommentedSeq(_inline(item) for item in value)
    else:
        return value
    node.fa.set_flow_style()
    return node


def _put(mapping: CommentedMap, route: tuple[str, ...], value: Any) -> None:
    key, below = route[0], route[1:]
    if below and _is_own_mapping(mapping, key):
        _put(mapping[key], below, value)
        return
    last = key if key in mapping else next(reversed(mapping), None)
    following = _take_following_lines(mapping, last) if last is not None else ""
    if below:
        old = mapping.get(key)
        mapping[key] = CommentedMap(old.items() if isinstance(old, CommentedMap) else ())
        _put(mapping[key], below, value)
    else:
        mapping[key] = _inline(value)
    _add_following_lines(mapping, key, following)


def _is_own_mapping(mapping: CommentedMap, key: str) -> bool:
    """A mapping that an anchor shares is copied before it is changed."""
    value = mapping.get(key)
    merged_in = getattr(mapping, merge_attrib, None) and key not in dict(mapping.non_merged_items())
    return isinstance(value, CommentedMap) and value.anchor.value is None and not merged_in


def _delete(document: CommentedMap, route: tuple[str, ...]) -> None:
    parent = value_at(document, route[:-1])
    if not isinstance(parent, CommentedMap) or route[-1] not in parent:
        return
    position = list(parent).index(route[-1])
    if position == 0 or getattr(parent, merge_attrib, None):
        _put(document, route, None)  # no earlier key can take over its comments, or a merge would bring it back
        return
    following = _take_following_lines(parent, route[-1])
    del parent[route[-1]]
    parent.ca.items.pop(route[-1], None)
    _add_following_lines(parent, list(parent)[position - 1], following)


def _last_comment(node: Any, key: Any) -> tuple[list[Any], int]:
    """ruamel.yaml hangs the lines between two entries on the last scalar of the first."""
    value = node[key]
    if isinstance(value, CommentedMap | CommentedSeq) and value and not value.fa.flow_style():
        return _last_comment(value, next(reversed(value)) if isinstance(value, CommentedMap) else len(value) - 1)
    return node.ca.items.setdefault(key, [None] * 4), _AFTER_VALUE if isinstance(node, CommentedMap) else 0


def _take_following_lines(mapping: CommentedMap, key: Any) -> str:
    slots, slot = _last_comment(mapping, key)
    if slots[slot] is None:
        return ""
    same_line, _, following = slots[slot].value.partition("\n")
    slots[slot].value = same_line + "\n"
    if not same_line:
        slots[slot] = None
    return str(following)


def _add_following_lines(mapping: CommentedMap, key: Any, lines: str) -> None:
    if lines:
        slots, slot = _last_comment(mapping, key)
        slots[slot] = slots[slot] or CommentToken("\n", CommentMark(0))
        slots[slot].value += lines
