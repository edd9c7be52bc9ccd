"""KServe's LLMInferenceService, merged over the preset of KServe 0.20."""

from collections.abc import Iterator

from specrecipe.facts.kserve import MAIN_CONTAINER, PRESET_SHARED_MEMORY, SERVING_PORT
from specrecipe.recipe.sections.kubernetes_names import REVISION_LABEL
from specrecipe.recipe.source import Location, MappingNode, Problem, value_at
from specrecipe.recipe.values import as_boolean
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.host import Caller, Grant
from specrecipe.sources.invocation import Invocation, Unseen
from specrecipe.sources.manifests.container import describe, image_in, servers_of, start_of
from specrecipe.sources.manifests.environment import Environment
from specrecipe.sources.manifests.host import PROBES, gpus_asked, size_of_volume, take_probes
from specrecipe.sources.manifests.nodes import mapping, mappings, set_items
from specrecipe.sources.manifests.workload import LiveWorkload
from specrecipe.sources.platforms.kserve_eval import evaluated
from specrecipe.sources.platforms.kserve_storage import MODEL_FOLDER, take_model
from specrecipe.sources.platforms.workload import left_out, overlaid, picked, placed, with_spec, workload_of

_EXTRA_FLAGS = "VLLM_ADDITIONAL_ARGS"
_READ = ("annotations", "labels", "model", "parallelism", "replicas", "template")
_PRESET_PROBES = {"startupProbe": {"failureThreshold": 60}}
_PARALLELISM = {key: f"{key}-parallel-size" for key in ("tensor", "pipeline", "data")}
_PARALLELISM |= {"dataLocal": "data-parallel-size-local"}


def from_an_llm_service(one: MappingNode, others: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    spec = mapping(one, "spec")
    uri = value_at(spec, ("model", "uri"))
    is_fetched = as_boolean(value_at(spec, ("storageInitializer", "enabled"))) is not False
    unread = sorted(spec.keys() - {*_READ, *([] if is_fetched else ["storageInitializer"])})
    for part in (spec, *filter(None, [mapping(spec, "prefill")])):
        for role in ("template", *(["worker"] if mapping(part, "worker") else [])):
            pod = mapping(part, role)
            named = (each for each in mappings(pod, "containers") if each.get("name") == MAIN_CONTAINER)
            main = next(named, MappingNode())
            container = picked(main, main, getattr(main, "place", one.places["kind"]))
            container["name"] = MAIN_CONTAINER
            workload = workload_of(with_spec(one, picked(part, ["replicas"], one.place)), pod, container, others)
            workload.template["metadata"] = _pod_metadata(one, part)
            for invocation in _servers(workload, spec, part, allowance):
                invocation.is_worker = role == "worker"
                _lay_over_the_preset(invocation, workload, spec, has_workers="worker" in part)
                take_model(invocation, uri if is_fetched else None)
                invocation.notes += left_out(unread)
                yield invocation


def _pod_metadata(one: MappingNode, part: MappingNode) -> MappingNode:
    """For KServe, render puts its revision label on the object and not on the pods. Copy it to the pod's labels."""
    metadata = picked(part, ["labels", "annotations"], one.place)
    if mark := picked(mapping(one, "metadata", "labels"), [REVISION_LABEL], one.place):
        metadata["labels"] = overlaid(mapping(metadata, "labels"), mark)
    return metadata


def _servers(workload: LiveWorkload, spec: MappingNode, part: MappingNode, allowance: Allowance) -> list[Invocation]:
    if "command" in workload.container:
        return servers_of(workload, allowance)
    environment, model, sizes = Environment(workload, allowance), mapping(spec, "model"), mapping(part, "parallelism")
    start = model.places.get("uri") or workload.whole.places["kind"]
    invocation = Invocation(start, placed(start, MODEL_FOLDER), environment.variables, mounts=environment.scope.mounts)
    if name := model.get("name") or workload.name:
        invocation.words += placed(model.places.get("name", start), "--served-model-name", name)
    for key, flag in _PARALLELISM.items():
        if sizes.get(key):
            invocation.words += placed(sizes.places[key], f"--{flag}", sizes[key])
        invocation.spellings[flag] = f"spec.parallelism.{key}"
    if as_boolean(sizes.get("expert")):
        invocation.words += placed(sizes.places["expert"], "--enable-expert-parallel")
    extra = [environment.variables.pop(_EXTRA_FLAGS)] if _EXTRA_FLAGS in environment.variables else []
    invocation.words += evaluated([*extra, *environment.words("args")], invocation.env, allowance, invocation.traps)
    describe(invocation, workload, environment, is_partial=True)
    variables = mappings(workload.container, "env")
    set_items(workload.container, "env", (one for one in variables if one.get("name") != _EXTRA_FLAGS))
    return [invocation]


def _lay_over_the_preset(invocation: Invocation, workload: LiveWorkload, spec: MappingNode, has_workers: bool) -> None:
    container, host, start = workload.container, invocation.host, start_of(workload.container)
    host.without_readiness, host.callers, host.has_storage, host.may_span = None, [], None, has_workers
    for name in (name for name in PROBES if "exec" in mapping(container, name)):
        message = "KServe merges this probe with its preset's httpGet, and Kubernetes refuses a probe that has both."
        place = mapping(container, name).places["exec"]
        invocation.traps.append(
            Problem(
                place, message, "Remove exec, and change only the probe's timings and thresholds.", "platform-default"
            )
        )
    volumes = {str(one.get("name")): one for one in mappings(workload.template, "spec", "volumes")}
    if "baseRefs" in spec:
        host.shared_memory = None
        host.gpus = host.gpus if gpus_asked(container) else None
        what, remedy = (
            "the settings that baseRefs adds",
            "Use the pods that KServe creates as the input: `kubectl get pod NAME -o yaml`.",
        )
        invocation.unseen.append(Unseen(spec.places["baseRefs"], what, remedy, "flags"))
        return
    take_probes(host, container, _PRESET_PROBES)
    is_probed_elsewhere = any("httpGet" in mapping(container, name) for name in PROBES)
    if not ("prefill" in spec or is_probed_elsewhere):  # with a prefill part, a proxy takes the port
        host.callers = [Caller("KServe's preset", SERVING_PORT, start)]
    if PRESET_SHARED_MEMORY in volumes:
        host.shared_memory = size_of_volume(volumes[PRESET_SHARED_MEMORY], start)
    elif not (host.shared_memory and host.shared_memory.place != start):
        host.shared_memory = Grant(2**30, start, "the sizeLimit of a volume named dshm, which replaces KServe's")
    if not (gpus_asked(container) or value_at(container, ("resources", "claims"))):
        host.gpus = Grant(0, start, "resources.limits")
    invocation.traps += _against_the_preset(workload, invocation, start)


def _against_the_preset(workload: LiveWorkload, invocation: Invocation, start: Location) -> Iterator[Problem]:
    image, own = image_in(workload.container), mapping(workload.container, "securityContext")
    user = own.get("runAsUser") or value_at(workload.template, ("spec", "securityContext", "runAsUser"))
    containers = mappings(workload.template, "spec", "containers")
    misnamed = next((one for one in containers[1:] if "vllm-openai" in str(one.get("image"))), None)
    if image is None and misnamed:
        message = "KServe runs the server in the container named main, so this container would run beside it."
        yield Problem(start_of(misnamed), message, "Name it main.", "platform-default")
    elif image is None and invocation.host.is_amd:
        message = "KServe's preset runs an image for NVIDIA GPUs, unless your cluster changed it."
        yield Problem(start, message, "Name a ROCm image in the container main.", "platform-default", "warning")
    elif image and "vllm-openai" in image and as_boolean(own.get("runAsNonRoot")) is not False and user in (None, "0"):
        message = "KServe's preset sets runAsNonRoot, and this image runs as root, so the container is never started."
        remedy = "In its securityContext, set 'runAsNonRoot: false', or a runAsUser who may open the GPUs."
        yield Problem(image.place, message, remedy, "platform-default", "warning")
