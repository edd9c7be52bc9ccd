"""What a pod gives its server: GPUs, shared memory, storage and time."""

import re
from collections.abc import Iterator

from specrecipe.recipe.sections.kubernetes_names import SHARED_MEMORY_PATH
from specrecipe.recipe.source import Location, MappingNode, value_at
from specrecipe.recipe.values import as_boolean
from specrecipe.sources.host import DEFAULT_SHARED_MEMORY, UNLIMITED, Caller, Grant, Host, bytes_in, whole
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.manifests.selection import services_of, target_of
from specrecipe.sources.manifests.workload import GROUP, LiveWorkload, name_of, texts, title_of
from specrecipe.sources.places import first_line

PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
SHARED_MEMORY_KEY = f"the sizeLimit of an emptyDir with 'medium: Memory', mounted at {SHARED_MEMORY_PATH}"
_GPU = re.compile(r"amd\.com/(gpu|[a-z]px_nps\d)|[\w.-]+/[\w.-]*gpu[\w.-]*")
_PROBE_DEFAULTS = {"initialDelaySeconds": 0, "failureThreshold": 3, "periodSeconds": 10}
_STARTS_RAY = re.compile(r"\bray[\s_]|multi-node-serving|ray_init")
_HOLD_NO_WEIGHTS = {"emptyDir", "configMap", "secret", "downwardAPI", "projected"}


def gpus_asked(container: MappingNode) -> dict[str, str]:
    """The number of each resource that is a GPU."""
    asked = texts(container, "resources", "requests") | texts(container, "resources", "limits")
    return {name: number for name, number in asked.items() if _GPU.fullmatch(name)}


def host_of(workload: LiveWorkload, start: Location, *, is_partial: bool) -> Host:
    """For a patch, or a pod that is merged over a platform's preset, only the fields that it sets are known."""
    container, pod = workload.container, mapping(workload.template, "spec")
    host = Host(shared_memory=_shared_memory(workload, start), service_link=_service_link(workload))
    _take_gpus(host, container)
    if is_partial:
        is_default = host.shared_memory and host.shared_memory.place is start
        host.shared_memory = None if is_default else host.shared_memory
        return host
    volumes = list(_mounted(workload).values())
    host.is_amd = host.is_amd or "/dev/kfd" in str(volumes)
    gets_them_otherwise = as_boolean(value_at(container, ("securityContext", "privileged"))) or "resourceClaims" in pod
    if not (gpus_asked(container) or host.is_amd or gets_them_otherwise):
        host.gpus = Grant(0, start, "resources.limits")
    if workload.kind == GROUP:
        host.machines = whole(value_at(workload.whole, ("spec", "leaderWorkerTemplate", "size")) or 1)
    host.may_span = bool(_STARTS_RAY.search(str([container.get("command"), container.get("args")])))
    host.has_storage = "initContainers" in pod or any(not one.keys() & _HOLD_NO_WEIGHTS for one in volumes)
    take_probes(host, container)
    if len(mappings(pod, "containers")) == 1 and "initContainers" not in pod:  # no proxy can be what is probed
        host.callers = list(_callers(workload))
    if workload.kind not in ("Job", "Pod") and not container.keys() & PROBES[:2]:
        host.without_readiness = start
    return host


def take_probes(host: Host, holder: MappingNode, presets: dict[str, dict[str, int]] | None = None) -> None:
    """`presets` are a platform's default probes. The probes in `holder` are merged over them."""
    startup, liveness = (_patience(holder, name, (presets or {}).get(name)) for name in PROBES[::2])
    if liveness:
        host.stall_seconds = liveness[1]
    if first := startup or (None if holder.get(PROBES[0]) else liveness):
        host.start_seconds = first[1]._replace(amount=first[0] + first[1].amount)


def _patience(holder: MappingNode, name: str, preset: dict[str, int] | None) -> tuple[int, Grant] | None:
    """The probe's delay, and the seconds for which it may fail. What an `exec` probe asks is unknown."""
    probe = mapping(holder, name)
    if not (probe or preset) or "exec" in probe:
        return None
    defaults = _PROBE_DEFAULTS | (preset or {})
    delay, failures, period = (whole(probe.get(key, default)) for key, default in defaults.items())
    if delay is None or failures is None or period is None:
        return None
    place = probe.places.get("failureThreshold") or first_line(holder.places.get(name) or holder.place)
    seconds = (failures or defaults["failureThreshold"]) * (period or defaults["periodSeconds"])
    return delay, Grant(seconds, place, name)


def _take_gpus(host: Host, container: MappingNode) -> None:
    places = mapping(container, "resources", "requests").places | mapping(container, "resources", "limits").places
    for name, number in gpus_asked(container).items():
        count = whole(number)
        if name.startswith("nvidia.com/"):
            host.nvidia = Grant(count or 0, places[name], name) if count != 0 else None
        elif name.startswith("amd.com/"):
            host.is_amd = count != 0
            host.gpus = None if count is None else Grant(count, places[name], name)


def _mounted(workload: LiveWorkload) -> dict[str, MappingNode]:
    """The container's volumes, by their paths."""
    volumes = {str(one.get("name")): one for one in mappings(workload.template, "spec", "volumes")}
    return {
        str(mount.get("mountPath")).rstrip("/"): volumes.get(str(mount.get("name")), MappingNode())
        for mount in mappings(workload.container, "volumeMounts")
    }


def _shared_memory(workload: LiveWorkload, start: Location) -> Grant | None:
    mounted = _mounted(workload)
    if SHARED_MEMORY_PATH in mounted:
        return size_of_volume(mounted[SHARED_MEMORY_PATH], start)
    is_the_nodes = as_boolean(value_at(workload.template, ("spec", "hostIPC"))) or "/dev" in mounted
    return Grant(UNLIMITED if is_the_nodes else DEFAULT_SHARED_MEMORY, start, SHARED_MEMORY_KEY)


def size_of_volume(volume: MappingNode, start: Location) -> Grant | None:
    memory = mapping(volume, "emptyDir")
    if "sizeLimit" not in memory:
        return Grant(UNLIMITED, start, "sizeLimit")
    size = bytes_in(memory["sizeLimit"])
    return Grant(size, memory.places["sizeLimit"], "sizeLimit") if size else None


def _callers(workload: LiveWorkload) -> Iterator[Caller]:
    def port_of(given: MappingNode) -> int | str:
        target = target_of(given, workload.template)
        return whole(target) or target

    for name in PROBES:
        for handler in (mapping(workload.container, name, kind) for kind in ("httpGet", "tcpSocket")):
            if handler.get("port") and "host" not in handler:
                path, is_signed = str(handler.get("path") or ""), "httpHeaders" in handler
                yield Caller(f"The {name}", port_of(handler), handler.places["port"], path, is_signed)
    ports = [(one, port) for one in services_of(workload) for port in mappings(one, "spec", "ports")]
    # Only a single port must lead to vLLM. Further ports, and those of a headless Service, may have other uses.
    for service, port in ports if len(ports) == 1 else ():
        if value_at(service, ("spec", "clusterIP")) != "None":
            yield Caller(title_of(service), port_of(port), port.places.get("targetPort") or port.place)


def _service_link(workload: LiveWorkload) -> Location | None:
    """A Service without an address of its own gets no variables."""
    if as_boolean(value_at(workload.template, ("spec", "enableServiceLinks"))) is False:
        return None
    for service in workload.neighbours("Service"):
        spec = mapping(service, "spec")
        if name_of(service) == "vllm" and spec.get("clusterIP") != "None" and spec.get("type") != "ExternalName":
            return mapping(service, "metadata").places["name"]
    return None
