"""KServe's InferenceService: its own containers, or a model for a ServingRuntime."""

import re
from collections.abc import Iterator

from specrecipe.recipe.source import MappingNode, Scalar, SequenceNode, value_at
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.invocation import Invocation, Unseen, opaque
from specrecipe.sources.manifests.container import describe, servers_of, start_of
from specrecipe.sources.manifests.environment import Environment
from specrecipe.sources.manifests.nodes import mapping, mappings, set_items
from specrecipe.sources.manifests.workload import LiveWorkload, name_of
from specrecipe.sources.platforms.kserve_storage import MODEL_FOLDER, take_model
from specrecipe.sources.platforms.workload import left_out, overlaid, picked, placed, renamed, with_spec, workload_of

_OF_A_POD = (
    *("affinity", "containers", "hostIPC", "imagePullSecrets", "initContainers", "nodeSelector", "priorityClassName"),
    *("resourceClaims", "runtimeClassName", "securityContext", "serviceAccountName", "tolerations", "volumes"),
    *("enableServiceLinks", "terminationGracePeriodSeconds"),
)
_NOT_OF_A_CONTAINER = ("modelFormat", "protocolVersion", "runtime", "runtimeVersion", "storage", "storageUri")
_OWN_NAME = re.compile(r"\{\{ ?\.Name ?\}\}")


def from_a_predictor(one: MappingNode, others: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    predictor = mapping(one, "spec", "predictor")
    whole = with_spec(one, renamed(predictor, {"minReplicas": "replicas"}, one.place))
    pod, model = picked(predictor, _OF_A_POD, one.place), mapping(predictor, "model")
    if model:
        found = _from_a_runtime(LiveWorkload(whole, pod, model, others), allowance)
    else:
        workloads = (workload_of(whole, pod, container, others) for container in mappings(pod, "containers"))
        found = [invocation for workload in workloads for invocation in servers_of(workload, allowance)]
    for invocation in found:
        invocation.host.without_readiness = None  # KServe adds a probe
        invocation.host.has_storage = None
        take_model(invocation, model.get("storageUri") or invocation.env.get("STORAGE_URI"))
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
        *placed(start, f"--model={MODEL_FOLDER}", f"--served-model-name={given.name}"),
        *environment.words("args"),
    ]
    invocation = Invocation(start, words, environment.variables, mounts=environment.scope.mounts)
    describe(invocation, workload, environment, is_partial=True)
    what, remedy = f"the image and the flags of the runtime {name or 'for vLLM'}", "Add that runtime to the input."
    invocation.unseen.append(Unseen(model.places.get("runtime", start), what, remedy, "flags"))
    return [invocation]


def _merged(base: MappingNode, model: MappingNode, name: str) -> MappingNode:
    """The model's fields are merged over the runtime's container."""
    container = overlaid(base, picked(model, [key for key in model if key not in _NOT_OF_A_CONTAINER], model.place))
    container.place = model.place
    container.put("name", "kserve-container", model.place)
    container["args"] = arguments = SequenceNode()
    for words in (words for holder in (base, model) if isinstance(words := holder.get("args"), SequenceNode)):
        for index, word in enumerate(words):
            arguments.places[len(arguments)] = words.places[index]
            arguments.append(Scalar.at(words.places[index], _OWN_NAME.sub(lambda _: name, str(word))))
    for key, identity in (("env", "name"), ("volumeMounts", "mountPath")):
        items = {str(one.get(identity)): one for holder in (base, model) for one in mappings(holder, key)}
        set_items(container, key, items.values())
    container["resources"] = resources = MappingNode()
    for kind in ("requests", "limits"):
        resources[kind] = overlaid(mapping(base, "resources", kind), mapping(model, "resources", kind))
    return container
