"""A recipe's values one by one, so that two recipes can be compared."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from specrecipe.base.secrets import has_secret, redact
from specrecipe.recipe.source import Route

Keys = tuple[str, ...]


class Leaf(NamedTuple):
    keys: Keys  # a named list item, such as a container, appears by name here and by index in `route`
    route: Route
    value: Any


def leaves(tree: Any, keys: Keys = (), route: Route = ()) -> Iterator[Leaf]:
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from leaves(value, (*keys, str(key)), (*route, str(key)))
    elif isinstance(tree, list) and tree and all(isinstance(item, dict) and "name" in item for item in tree):
        for index, item in enumerate(tree):
            rest = {key: value for key, value in item.items() if key != "name" or len(item) == 1}
            yield from leaves(rest, (*keys, str(item["name"])), (*route, index))
    else:
        yield Leaf(keys, route, tree)


def is_secret(keys: Keys, value: Any) -> bool:
    """Values under kubernetes.secrets are names of Secrets, so they do not count."""
    name = keys[-2] if keys[-1] == "value" else keys[-1]
    words = " ".join(map(str, value)) if isinstance(value, list | tuple) else ""
    return keys[:2] != ("kubernetes", "secrets") and (has_secret(name, value) or redact(words) != words)
