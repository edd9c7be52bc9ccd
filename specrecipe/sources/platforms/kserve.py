"""KServe's InferenceService and LLMInferenceService, with the presets and runtimes of KServe 0.20."""

import re
from collections.abc import Iterator

from specrecipe.recipe.source import Location, MappingNode, Problem, Scalar, SequenceNode, value_at
from specrecipe.recipe.values import as_boolean
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.host import Grant
from specrecipe.sources.invocation import Invocation, Unseen, opaque
from specrecipe.sources.manifests.container import describe, image_in, servers_of, start_of
from specrecipe.sources.manifests.environment import Environment
from specrecipe.sources.manifests.host import PROBES, gpus_asked, size_of_volume, take_probes
from specrecipe.sources.manifests.nodes import mapping, mappings, new_mapping, set_items
from specrecipe.sources.manifests.workload import LiveWorkload, name_of
from specrecipe.sources.platforms.kserve_eval import evaluated
from specrecipe.sources.platforms.workload import left_out, picked, placed, workload_of

_MODEL_FOLDER = "/mnt/models"
_EXTRA_FLAGS = "VLLM_ADDITIONAL_ARGS"
_ON_THE_HUB = re.compile(r"hf://([^:]+)(?::(.+))?")
_ON_A_CLAIM = re.compile(r"pvc://([^/]+)/?(.*)")
_PRESET_PROBES = {"startupProbe": {"failureThreshold": 60}}
_PARALLELISM = {"tensor": "tensor-parallel-size", "pipeline": "pipeline-parallel-size", "data": "data-parallel-size"}
_OF_A_POD = (
    *("affinity", "containers", "hostIPC", "imagePullSecrets", "initContainers", "nodeSelector", "priorityClassName"),
    *("resourceClaims", "runtimeClassName", "securityContext", "serviceAccountName", "tolerations", "volumes"),
    *("enableServiceLinks", "terminationGracePeriodSeconds"),
)
_NOT_OF_A_CONTAINER = ("modelFormat", "protocolVersion", "runtime", "runtimeVersion", "storage", "storageUri")


def from_kserve(one: MappingNode, objects: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    others = [other for other in objects if other is not one]
    allowance.spend(len(others))
    read = _from_a_predictor if one["kind"] == "InferenceService" else _from_an_llm_service
    for invocation in read(one, others, allowance):
        for word in (word for word in invocation.words if re.search(r"\{\{(?!-? ?[.$]| ?(if|end|else)\b)", word)):
            message, remedy = "KServe takes '{{' in a value for a Go template.", "Move this text to a mounted file."
            invocation.traps.append(Problem(word.place, message, remedy, "mangled-value"))
        yield invocation


def _whole(one: MappingNode, replicas: MappingNode) -> MappingNode:
    whole = one.copy()
    whole["spec"] = replicas
    return whole


def _from_an_llm_service(one: MappingNode, others: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    spec = mapping(one, "spec")
    uri = value_at(spec, ("model", "uri"))
    is_fetched = as_boolean(value_at(spec, ("storageInitializer", "enabled"))) is not False
    for part in (spec, *filter(None, [mapping(spec, "prefill")])):
        for role in ("template", *(["worker"] if mapping(part, "worker") else [])):
            pod = mapping(part, role)
            main = next((each for each in mappings(pod, "containers") if each.get("name") == "main"), MappingNode())
            container = picked(main, main, getattr(main, "place", one.places["kind"]))
            container["name"] = "main"
            workload = workload_of(_whole(one, picked(part, ["replicas"], one.place)), pod, container, others)
            if "command" in main:
                found = servers_of(workload, allowance)
            else:
                found = [_preset(workload, spec, part, allowance)]
            for invocation in found:
                invocation.is_worker = role == "worker"
                _lay_over_the_preset(invocation, workload, spec, has_workers="worker" in part)
                _take_model(invocation, uri if is_fetched else None)
                invocation.notes += left_out(sorted(spec.keys() - {"model", "parallelism", "replicas", "template"}))
                yield invocation


def _preset(workload: LiveWorkload, spec: MappingNode, part: MappingNode, allowance: Allowance) -> Invocation:
    environment, model, sizes = Environment(workload, allowance), mapping(spec, "model"), mapping(part, "parallelism")
    start = model.places.get("uri") or workload.whole.places["kind"]
    invocation = Invocation(start, placed(start, _MODEL_FOLDER), environment.variables, mounts=environment.scope.mounts)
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
    return invocation


def _lay_over_the_preset(invocation: Invocation, workload: LiveWorkload, spec: MappingNode, has_workers: bool) -> None:
    container, host, start = workload.container, invocation.host, start_of(workload.container)
    host.without_readiness, host.probed_ports, host.has_storage = None, [], None
    host.machines = None if has_workers else 1
    for name in (name for name in PROBES if "exec" in mapping(container, name)):
        message = "KServe merges this probe with its preset's httpGet, and Kubernetes refuses a probe that has both."
        place = mapping(container, name).places["exec"]
        invocation.traps.append(Problem(place, message, "Change only its numbers.", "platform-default"))
    volumes = {str(one.get("name")): one for one in mappings(workload.template, "spec", "volumes")}
    if "baseRefs" in spec:
        host.shared_memory = None
        host.gpus = host.gpus if gpus_asked(container) else None
        what, remedy = "what baseRefs adds", "Give the pods that KServe makes: `kubectl get pod NAME -o yaml`."
        invocation.unseen.append(Unseen(spec.places["baseRefs"], what, remedy, "flags"))
        return
    take_probes(host, container, _PRESET_PROBES)
    if "dshm" in volumes:
        host.shared_memory = size_of_volume(volumes["dshm"], start)
    elif not (host.shared_memory and host.shared_memory.place != start):
        host.shared_memory = Grant(2**30, start, "the sizeLimit of a volume named dshm, which replaces KServe's")
    if not (gpus_asked(container) or value_at(container, ("resources", "claims"))):
        host.gpus = Grant(0, start, "resources.limits")
    invocation.traps += _against_the_preset(workload, invocation, start)


def _against_the_preset(workload: LiveWorkload, invocation: Invocation, start: Location) -> Iterator[Problem]:
    image, own = image_in(workload.container), mapping(workload.container, "securityContext")
    user = own.get("runAsUser") or value_at(workload.template, ("spec", "securityContext", "runAsUser"))
    if image is None and invocation.host.is_amd:
        message = "KServe's preset runs an image for NVIDIA GPUs, unless your cluster changed it."
        yield Problem(start, message, "Name a ROCm image in the container main.", "platform-default", "warning")
    elif image and "vllm-openai" in image and as_boolean(own.get("runAsNonRoot")) is not False and user in (None, "0"):
        message = "KServe's preset sets runAsNonRoot, and this image runs as root, so the container is never started."
        remedy = "In its securityContext, set 'runAsNonRoot: false', or a runAsUser who may open the GPUs."
        yield Problem(image.place, message, remedy, "platform-default", "warning")


def _from_a_predictor(one: MappingNode, others: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    predictor = mapping(one, "spec", "predictor")
    whole = _whole(one, picked(predictor, {"minReplicas": "replicas"}, one.place))
    pod, model = picked(predictor, _OF_A_POD, one.place), mapping(predictor, "model")
    if model:
        found = _from_a_runtime(LiveWorkload(whole, pod, model, others), allowance)
    else:
        workloads = (workload_of(whole, pod, container, others) for container in mappings(pod, "containers"))
        found = [invocation for workload in workloads for invocation in servers_of(workload, allowance)]
    for invocation in found:
        invocation.host.without_readiness = None  # KServe adds a probe
        invocation.host.has_storage = None
        _take_model(invocation, model.get("storageUri") or invocation.env.get("STORAGE_URI"))
        unread = [*(predictor.keys() - {*_OF_A_POD, "model", "minReplicas"}), *(one["spec"].keys() - {"predictor"})]
        invocation.notes += left_out(sorted(unread))
        yield invocation


def _from_a_runtime(given: LiveWorkload, allowance: Allowance) -> list[Invocation]:
    """The runtime's arguments come first. `given` holds the pod's spec as its template."""
    model, name = given.container, given.container.get("runtime")
    runtimes = given.neighbours("ServingRuntime", "ClusterServingRuntime")
    runtime = next((mapping(one, "spec") for one in runtimes if name_of(one) == name), MappingNode())
    base = next(iter(mappings(runtime, "containers")), MappingNode())
    container = _merged(base, model, given.name)
    pod = picked(runtime, [key for key in _OF_A_POD if key != "containers"], model.place)
    volumes = [*mappings(pod, "volumes"), *mappings(given.template, "volumes")]
    pod.update(given.template)
    set_items(pod, "volumes", volumes)
    workload, start = workload_of(given.whole, pod, container, given.others), start_of(container)
    stated = f"{name} {value_at(model, ('modelFormat', 'name'))}".lower()
    if base and (found := servers_of(workload, allowance)):
        return found
    if base or "vllm" not in stated:
        what = "the command of KServe's Hugging Face server, which runs vLLM inside itself"
        return [opaque(start, what, "")] if "huggingface" in stated else []
    environment = Environment(workload, allowance)
    words = [
        *placed(start, f"--model={_MODEL_FOLDER}", f"--served-model-name={given.name}"),
        *environment.words("args"),
    ]
    invocation = Invocation(start, words, environment.variables, mounts=environment.scope.mounts)
    describe(invocation, workload, environment, is_partial=True)
    what, remedy = f"the image and the flags of the runtime {name or 'for vLLM'}", "Give it in the same input."
    invocation.unseen.append(Unseen(model.places.get("runtime", start), what, remedy, "flags"))
    return [invocation]


def _merged(base: MappingNode, model: MappingNode, name: str) -> MappingNode:
    container = picked(base, base, model.place)
    container.places.pop("name", None)
    own = picked(model, [key for key in model if key not in _NOT_OF_A_CONTAINER], model.place)
    container.update(own | {"name": "kserve-container"})
    container.places |= own.places
    container["args"] = arguments = SequenceNode()
    for words in (words for holder in (base, model) if isinstance(words := holder.get("args"), SequenceNode)):
        for index, word in enumerate(words):
            arguments.places[len(arguments)] = words.places[index]
            arguments.append(Scalar.at(words.places[index], re.sub(r"\{\{ ?\.Name ?\}\}", lambda _: name, str(word))))
    for key in ("env", "volumeMounts"):
        items = {
            str(one.get("mountPath") or one.get("name")): one for each in (base, model) for one in mappings(each, key)
        }
        set_items(container, key, items.values())
    for kind in ("requests", "limits"):
        asked = [mapping(holder, "resources", kind) for holder in (base, model)]
        if all(asked):
            container["resources"] = container["resources"].copy()
            container["resources"][kind] = both = asked[0].copy()
            both.update(asked[1])
            both.places |= asked[1].places
    return container


def _take_model(invocation: Invocation, uri: object) -> None:
    """KServe puts the model in one folder. Its address says more."""
    if not isinstance(uri, Scalar) or not (workload := invocation.workload):
        return
    named = (
        at for at, word in enumerate(invocation.words) if word.removeprefix("--model=").rstrip("/") == _MODEL_FOLDER
    )
    if (at := next(named, None)) is None:
        return
    if on_the_hub := _ON_THE_HUB.fullmatch(uri):
        flag = "--model=" if invocation.words[at].startswith("--") else ""
        revision = ["--revision", on_the_hub[2]] if on_the_hub[2] else []
        invocation.words[at : at + 1] = placed(uri.place, flag + on_the_hub[1], *revision)
        invocation.notes.append("vLLM will fetch the model itself, in the place of KServe's storage initializer.")
    elif on_a_claim := _ON_A_CLAIM.fullmatch(uri):
        pod, container = workload.template["spec"], workload.container
        volume = new_mapping(uri.place, name="model", persistentVolumeClaim=new_mapping(claimName=on_a_claim[1]))
        mount = new_mapping(uri.place, name="model", mountPath=_MODEL_FOLDER, readOnly="true")
        mount |= {"subPath": on_a_claim[2].strip("/")} if on_a_claim[2] else {}
        set_items(pod, "volumes", [*mappings(pod, "volumes"), volume])
        set_items(container, "volumeMounts", [*mappings(container, "volumeMounts"), mount])
    else:
        invocation.notes.append(f"KServe filled {_MODEL_FOLDER}. Mount the model there with kubernetes.volumes.")
