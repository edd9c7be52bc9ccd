"""Objects that a render takes out of the files, and that `kubectl apply` would leave in the cluster."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_HEAD = re.compile(r'^kind: (\w+)\nmetadata:\n  name: "?([\w.-]+)"?\n(?:  namespace: "?([\w-]+))?', re.MULTILINE)


class RenderedObject(NamedTuple):
    kind: str
    name: str
    namespace: str


def objects_in(files: Mapping[Path, str]) -> list[RenderedObject]:
    """Find the objects by matching render's layout, because parsing the YAML of many recipes would take seconds."""
    found = (head for text in files.values() for head in _HEAD.findall(text))
    return [RenderedObject(kind.lower(), name, namespace) for kind, name, namespace in found]


def delete_commands(before: Mapping[Path, str], after: Mapping[Path, str]) -> list[str]:
    """If only one side names a namespace, it may be the same one, so the object is assumed to stay."""
    kept = objects_in(after)
    by_namespace: dict[str, list[str]] = {}
    for old in objects_in(before):
        if not any(new[:2] == old[:2] and len({old.namespace, new.namespace} - {""}) < 2 for new in kept):
            by_namespace.setdefault(old.namespace, []).append(f"{old.kind}/{old.name}")
    return [f"{kubectl_in(namespace)} delete {' '.join(names)}" for namespace, names in by_namespace.items()]


def kubectl_in(namespace: str | None) -> str:
    return f"kubectl -n {namespace}" if namespace else "kubectl"
