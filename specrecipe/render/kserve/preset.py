"""The pod template, changed so that it means the same once KServe has merged it onto its preset.

That merge can replace a value of the preset's, but never remove one.
"""

from copy import deepcopy
from itertools import count
from pathlib import PurePosixPath

from specrecipe.facts.kserve import HUB_CACHE, HUB_CACHE_VARIABLE, MAIN_CONTAINER, PRESET_SHARED_MEMORY, PRESET_VOLUMES
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER, SHARED_MEMORY_PATH
from specrecipe.recipe.source import value_at
from specrecipe.render.kubernetes.container import container_named
from specrecipe.render.kubernetes.metadata import Object, present

_ROOTS_HOME = "/root"
_OLDER_HUB_CACHE_VARIABLE = "HUGGINGFACE_HUB_CACHE"
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


def over_the_preset(template: Object) -> Object:
    template = deepcopy(template)
    pod = template["spec"]
    server = container_named(pod, SERVER_CONTAINER)
    server["securityContext"] = _security(pod.get("securityContext", {}), server.get("securityContext", {}))
    server["env"] = [*server.get("env", ()), *_variables(server)]
    _rename_volumes(pod, server)
    _rename_server(template, server)
    return template


def containers_of(pod: Object) -> list[Object]:
    return [*pod["containers"], *pod.get("initContainers", ())]


def shared_memory_of(server: Object) -> str | None:
    """Return the name of the server's shared memory volume."""
    return next((one["name"] for one in server.get("volumeMounts", ()) if one["mountPath"] == SHARED_MEMORY_PATH), None)


def _security(of_the_pod: Object, own: Object) -> Object:
    """Undo the preset's restrictions on the container, which would override whatever the pod allows."""
    capabilities = own.get("capabilities", {})
    # Kubernetes refuses either of these beside the preset's allowPrivilegeEscalation: false.
    escalates = own.get("privileged") or "CAP_SYS_ADMIN" in capabilities.get("add", ())
    undone = {
        "runAsNonRoot": of_the_pod.get("runAsNonRoot", False),
        "readOnlyRootFilesystem": False,  # AITER builds kernels into its own package
        "allowPrivilegeEscalation": True if escalates else None,
        "seccompProfile": of_the_pod.get("seccompProfile"),
    }
    # An empty list would keep the preset's `drop: ALL`, and root could then not write to a volume that another user
    # owns.
    return present(undone) | own | {"capabilities": capabilities | {"drop": capabilities.get("drop") or ["NET_RAW"]}}


def _variables(server: Object) -> list[Object]:
    """Override the preset's variables, which point to empty folders instead of the recipe's volumes."""
    stated = {one["name"] for one in server.get("env", ())}
    hub_cache = HUB_CACHE if "HF_HOME" in stated else "$(HOME)/.cache/huggingface/hub"
    if _OLDER_HUB_CACHE_VARIABLE in stated:
        hub_cache = f"$({_OLDER_HUB_CACHE_VARIABLE})"
    paths = (PurePosixPath(one["mountPath"]) for one in server.get("volumeMounts", ()))
    home = {"HOME": _ROOTS_HOME} if any(path.is_relative_to(_ROOTS_HOME) for path in paths) else {}
    wanted = home | {HUB_CACHE_VARIABLE: hub_cache}
    return [{"name": name, "value": value} for name, value in wanted.items() if name not in stated]


def _rename_volumes(pod: Object, server: Object) -> None:
    """KServe merges a volume with a preset volume of the same name. Only shared memory should be merged."""
    volumes = {one["name"]: one for one in pod["volumes"]}
    names = {
        name: next(free for number in count(2) if (free := f"{name}-{number}") not in volumes)
        for name in volumes.keys() & PRESET_VOLUMES
    }
    memory = shared_memory_of(server)
    if set(value_at(volumes.get(memory), ("emptyDir",)) or ()) == {"medium", "sizeLimit"}:
        names[memory] = PRESET_SHARED_MEMORY
    uses = [use for one in containers_of(pod) for key in ("volumeMounts", "volumeDevices") for use in one.get(key, ())]
    for holder in (*volumes.values(), *uses):
        holder["name"] = names.get(holder["name"], holder["name"])


def _rename_server(template: Object, server: Object) -> None:
    server["name"] = MAIN_CONTAINER
    _follow_the_name(template["spec"])
    annotations = template["metadata"].get("annotations", {})
    if annotations.get(key := "kubectl.kubernetes.io/default-container") == SERVER_CONTAINER:
        annotations[key] = MAIN_CONTAINER
    if _APPARMOR + SERVER_CONTAINER in annotations:
        annotations[_APPARMOR + MAIN_CONTAINER] = annotations.pop(_APPARMOR + SERVER_CONTAINER)


def _follow_the_name(value: object) -> None:
    if isinstance(value, dict) and value_at(value, ("resourceFieldRef", "containerName")) == SERVER_CONTAINER:
        value["resourceFieldRef"]["containerName"] = MAIN_CONTAINER
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _follow_the_name(item)
