"""The pod and Service patches of the `kubernetes` section. They may not set what other recipe keys decide."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE
from specrecipe.recipe.patches import DIRECTIVE, typed
from specrecipe.recipe.sections.kubernetes_names import GATE_CONTAINER, GATE_VOLUMES, OWN_PREFIX, SERVER_CONTAINER
from specrecipe.recipe.sections.kubernetes_values import LabelKey, Labels, LabelValue
from specrecipe.recipe.source import Route, value_at
from specrecipe.recipe.values import Invalid

_FIELD_BY_FIELD = "Change it field by field."
_IN_THE_SERVERS_CONTAINER = {
    "image": "Set vllm.image.",
    "command": "Put flags in vllm.args, and other steps in an init container.",
    "args": "Put flags in vllm.args.",
    DIRECTIVE: _FIELD_BY_FIELD,
}
_FREE_IN_THE_GATE = ("name", "resources", "securityContext", "imagePullPolicy")
_GATE_IS_OURS = f"In the gate container, a patch may change only {', '.join(_FREE_IN_THE_GATE[1:])}."
_IN_THE_POD = dict.fromkeys(
    ("restartPolicy", "activeDeadlineSeconds"), "Remove it: a server's pod runs until it is replaced."
)
_NAMING = {"name": "Names come from the recipe.", "namespace": "Set kubernetes.namespace."}


def containers_in(patch: Mapping[str, Any], name: str) -> list[tuple[Route, dict[str, Any]]]:
    """The patch's entry for this container, if it has one, with its route."""
    listed = value_at(patch, ("spec", "containers")) or ()
    return [(("spec", "containers", index), each) for index, each in enumerate(listed) if each["name"] == name]


def _pod_patch(value: object) -> dict[str, Any]:
    patch: dict[str, Any] = typed(value, POD_TEMPLATE)
    _check_outline(patch, "pod")
    _refuse(patch.get("metadata"), ("metadata",), _NAMING)
    _refuse(patch.get("spec"), ("spec",), _IN_THE_POD)
    for name in ("containers", "volumes"):
        if patch.get("spec", {}).get(name, ()) is None:
            raise Invalid("cannot be removed", "Change it item by item.", ("spec", name))
    for route, container in containers_in(patch, SERVER_CONTAINER):
        _refuse(container, route, _IN_THE_SERVERS_CONTAINER)
    for route, container in containers_in(patch, GATE_CONTAINER):
        _refuse(container, route, dict.fromkeys(container.keys() - _FREE_IN_THE_GATE, _GATE_IS_OURS))
    for name, taken in (("initContainers", (SERVER_CONTAINER, GATE_CONTAINER)), ("volumes", GATE_VOLUMES)):
        for index, item in enumerate(value_at(patch, ("spec", name)) or ()):
            if item["name"] in taken:
                raise Invalid(
                    "is reserved by the rendered manifests", "Choose another name.", ("spec", name, index, "name")
                )
    for key in value_at(patch, ("metadata", "annotations")) or ():
        if key.startswith(OWN_PREFIX):
            remedy = "To open one pod's gate, annotate that pod with kubectl."
            raise Invalid("is reserved for specrecipe", remedy, ("metadata", "annotations", key))
    _check_metadata(patch, Labels)
    return patch


def _service_patch(value: object) -> dict[str, Any]:
    patch: dict[str, Any] = typed(value, SERVICE)
    _check_outline(patch, "Service")
    _refuse(patch.get("metadata"), ("metadata",), _NAMING | {"name": "Set kubernetes.service.name."})
    gated = "It would send traffic to pods that have not passed their checks."
    _refuse(patch.get("spec"), ("spec",), {"selector": "Set kubernetes.selector.", "publishNotReadyAddresses": gated})
    _check_metadata(patch, dict[LabelKey, LabelValue])
    return patch


def _check_outline(patch: dict[str, Any], what: str) -> None:
    for key, part in patch.items():
        if key not in ("metadata", "spec"):
            raise Invalid("is not metadata or spec", f"Write the {what}'s fields under one of those two.", (key,))
        if part is None or DIRECTIVE in part:
            raise Invalid("cannot be removed or replaced whole", _FIELD_BY_FIELD, (key,))


def _refuse(part: Mapping[str, Any] | None, route: Route, remedies: Mapping[str, str]) -> None:
    for key in part or ():
        if key in remedies:
            raise Invalid("cannot be patched", remedies[key], (*route, key))


def _check_metadata(patch: dict[str, Any], labels: Any) -> None:
    metadata = patch.get("metadata", {})
    if metadata.get("labels", {}) is None or DIRECTIVE in metadata.get("labels", {}):
        raise Invalid("cannot be removed or replaced whole", _FIELD_BY_FIELD, ("metadata", "labels"))
    for name, form in (("labels", labels), ("annotations", dict[LabelKey, str])):
        given = {key: value or "" for key, value in (metadata.get(name) or {}).items() if key != DIRECTIVE}
        try:
            TypeAdapter(form).validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["ctx"]["error"]
            raise Invalid(cause.message, cause.remedy, ("metadata", name, first["loc"][0])) from None


PodPatch = Annotated[dict[str, Any], BeforeValidator(_pod_patch)]
ServicePatch = Annotated[dict[str, Any], BeforeValidator(_service_patch)]
