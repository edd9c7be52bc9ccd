"""The kinds of value in the `kubernetes` section: names, labels, sizes and paths as Kubernetes takes them."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from specrecipe.base.secrets import holds_secret
from specrecipe.recipe.sections.kubernetes_names import (
    CACHE_PATH,
    HOME_PATH,
    OWN_LABELS,
    OWN_PREFIX,
    PROBE_PATH,
    SHARED_MEMORY_PATH,
)
from specrecipe.recipe.values import Count, Invalid, matching

_WORD = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"(?=[^/]{{1,253}}(/|$)){_WORD}(\.{_WORD})*"
_LABEL_WORD = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_BYTES = {"Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "M": 10**6, "G": 10**9, "T": 10**12}
LARGEST_ID = 2**31 - 1
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_LOWER_CASE = "Use lower-case letters, digits and hyphens."


def size_in_bytes(size: str) -> int:
    unit = size.lstrip("0123456789.")
    return int(float(size.removesuffix(unit)) * _BYTES[unit])


def at_most(limit: int) -> AfterValidator:
    def check(number: int) -> int:
        if number > limit:
            raise Invalid(f"cannot be {number}", f"Write at most {limit}.")
        return number

    return AfterValidator(check)


def not_ours(key: str) -> str:
    if key in OWN_LABELS or key.startswith(OWN_PREFIX):
        raise Invalid(
            "is a label that the manifests use in their selectors",
            "Use another key, such as app.kubernetes.io/part-of.",
        )
    return key


def _only_a_name(value: object) -> object:
    if isinstance(value, str) and holds_secret(value):
        raise Invalid("looks like the secret itself", "Put the value in a Secret, and write that Secret's name here.")
    return value


def secret_names(written: object) -> list[str]:
    """What `kubernetes.secrets` names in a file that has not been validated yet."""
    if isinstance(written, dict):
        return [name for value in written.values() for name in secret_names(value)]
    return [written] if isinstance(written, str) and re.fullmatch(_DOMAIN, written) else []


def _free_mount_path(path: str) -> str:
    plain = PurePosixPath(re.sub("/+", "/", path))
    for taken in (CACHE_PATH, SHARED_MEMORY_PATH, HOME_PATH, PROBE_PATH):
        if PurePosixPath(taken).is_relative_to(plain):
            raise Invalid(f"would hide {taken}, which the pods need", "Mount the volume elsewhere, such as /models.")
    return str(plain)


ShortName = Annotated[str, matching(_WORD, "a name of at most 63 characters", _LOWER_CASE)]
ServiceName = Annotated[str, matching(f"(?=[a-z]){_WORD}", "a name that starts with a letter", _LOWER_CASE)]
ObjectName = Annotated[str, matching(_DOMAIN, "the name of a Kubernetes object", _LOWER_CASE)]
SecretName = Annotated[ObjectName, BeforeValidator(_only_a_name)]
LabelKey = Annotated[
    str, matching(rf"({_DOMAIN}/)?{_LABEL_WORD}", "a label's key", "Write one such as team or example.com/team.")
]
LabelValue = Annotated[
    str,
    matching(f"({_LABEL_WORD})?", "a label's value", "Use at most 63 letters, digits, '-', '_' and '.'."),
    _SCALAR,
]
Size = Annotated[
    str, matching(r"(?![0.]*[MGT])\d{1,9}(\.\d{1,3})?[MGT]i?", "a size with its unit", "Write one such as 64Gi.")
]
Cores = Annotated[
    str,
    matching(r"(?![0.]*m?$)\d{1,6}(\.\d{1,3}|m)?", "a number of cores", "Write one such as 16 or 500m."),
    _SCALAR,
]
MountPath = Annotated[
    str,
    matching(r"(?!.*\.\.)/[\w./-]*", "an absolute path in the pod", "Write one such as /models."),
    AfterValidator(_free_mount_path),
]
SubPath = Annotated[
    str, matching(r"(?!.*\.\.)[\w.][\w./-]*", "a folder inside the volume", "Write it without a leading '/' or '..'.")
]
Registry = Annotated[
    str,
    matching(
        r"[\w.-]+(:\d+)?(/[a-z0-9._-]+)*/?",
        "a registry, with a path if it needs one",
        "Write one such as registry.example.com/docker-hub, without https://.",
    ),
]
ResourceName = Annotated[
    str, matching(rf"{_DOMAIN}/{_LABEL_WORD}", "a resource with its domain", "Write one such as amd.com/spx_nps1.")
]
Link = Annotated[str, matching(r"https?://[^\s{}#]+", "a URL without '#'", "Start it with https://.")]
Labels = dict[Annotated[LabelKey, AfterValidator(not_ours)], LabelValue]
Port = Annotated[Count, at_most(65535)]
Hostname = Annotated[
    str,
    matching(rf"(\*\.)?{_DOMAIN}", "a host name", "Write one such as chat.example.com, without https:// or a port."),
]
