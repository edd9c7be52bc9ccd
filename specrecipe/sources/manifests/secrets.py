"""Keeping a manifest's plain-text secrets out of the patches."""

import re
from collections.abc import Collection
from typing import Any

from specrecipe.base.secrets import has_secret, redact
from specrecipe.recipe.patches import VARIABLE_REFERENCE
from specrecipe.recipe.source import MappingNode, Route, dotted
from specrecipe.sources.commands import listed
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.host import PROBES
from specrecipe.sources.manifests.nodes import drop_empty, mappings, new_mapping, place_in, set_items

_LOGIN = re.compile(r"(?:^|\s)(?:-u|--user)[ =]\S+:(?!\d+\b)\S")  # curl's user:password, not a uid:gid
# Users choose the keys under these. Elsewhere Kubernetes does, and a key such as `secret` only refers to a Secret.
_FREE_KEYS = ("annotations", "labels", "options", "volumeAttributes")
_USELESS_IN_PART = (*PROBES, "postStart", "preStop")


def refer_to_secrets(draft: Draft) -> None:
    """Replace secrets in the other containers with references to a Secret.

    If its password were only removed, a sidecar might run unprotected. With a reference, it waits for the Secret.
    """
    known = draft.invocation.plain_secrets
    for container in draft.other_containers:
        variables = mappings(container, "env")
        hidden = [one for one in variables if _holds_secret(one) or _repeats(one.get("value"), known)]
        for key in ("command", "args"):
            words = container.get(key, [])
            for index in sorted(
                {*_secret_words(words), *(at for at, word in enumerate(words) if _repeats(word, known))}
            ):
                hidden.append(new_mapping(place_in(words, index), name=f"{key.upper()}_{index + 1}"))
                variables.append(hidden[-1])
                words[index] = f"$({hidden[-1]['name']})"
        secret = f"{draft.invocation.name or 'vllm'}-{container['name']}"
        for variable in hidden:
            variable.pop("value", None)
            variable["valueFrom"] = new_mapping(secretKeyRef=new_mapping(name=secret, key=variable["name"]))
        set_items(container, "env", variables)
        if hidden:
            draft.notes.append(
                f"The container {container['name']} had secrets in plain text, and now reads them from a Secret. "
                f"Create {secret}, with the keys {listed([one['name'] for one in hidden])}."
            )


def leave_out_secrets(node: MappingNode, notes: list[str], at: Route, known: Collection[str] = ()) -> None:
    for key, value in list(node.items()):
        if isinstance(value, MappingNode) and key not in _USELESS_IN_PART:
            leave_out_secrets(value, notes, (*at, key), known)
        elif items := mappings(node, key):
            set_items(node, key, [item for item in items if not (key == "env" and _holds_secret(item))])
            for index, item in enumerate(items):
                leave_out_secrets(item, notes, (*at, key, item.get("name", index)), known)
        elif _holds_secret(value, _name_for(node, key, at)) or _repeats(value, known):
            del node[key]
            notes.append(f"Left out {dotted((*at, key))}, since it holds a secret.")
    drop_empty(node, "annotations", "labels", "lifecycle")


def _repeats(value: Any, known: Collection[str]) -> bool:
    return any(secret in str(value) for secret in known)


def _name_for(holder: dict[str, Any], key: str, at: Route = ()) -> str:
    if at and at[-1] in _FREE_KEYS:
        # A key such as oci-load-balancer-tls-secret names a Secret.
        return "" if key.endswith("secret") and "/" in key else key.rpartition("/")[2]
    return str(holder.get("name")) if key == "value" else ""


def _holds_secret(value: Any, name: str = "") -> bool:
    if isinstance(value, dict):
        return any(_holds_secret(item, _name_for(value, key)) for key, item in value.items())
    if isinstance(value, list):
        return bool(_secret_words(value))
    return isinstance(value, str) and (
        has_secret(name, VARIABLE_REFERENCE.sub("", value)) or _script_holds_secret(value)
    )


def _script_holds_secret(text: str) -> bool:
    script = VARIABLE_REFERENCE.sub("0 ", text)
    return bool(_LOGIN.search(script) or (re.search(r"\s", script) and redact(script) != redact(script, by_name=False)))


def _secret_words(words: list[Any]) -> list[int]:
    def flag_before(index: int) -> str:
        flag = str(words[index - 1]) if index and not str(words[index]).startswith("-") else ""
        return flag if re.fullmatch(r"--?[\w.-]+", flag) else ""

    return [
        index
        for index, word in enumerate(words)
        if _holds_secret(word, flag_before(index))
        or _LOGIN.match(f"{flag_before(index)} {VARIABLE_REFERENCE.sub('0', str(word))}")
    ]
