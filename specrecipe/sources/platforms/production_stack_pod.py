"""The pod for one entry of production-stack's `modelSpec`, without what the chart adds by itself."""

import json

from specrecipe.recipe.source import MappingNode, Scalar, SequenceNode
from specrecipe.recipe.values import json_value
from specrecipe.sources.manifests.nodes import mapping, mappings, new_mapping, set_items
from specrecipe.sources.manifests.pod_settings import NODE_TERMS
from specrecipe.sources.manifests.workload import LiveWorkload
from specrecipe.sources.platforms.workload import picked, renamed, workload_of

_POD = {key: key for key in ("affinity", "priorityClassName", "serviceAccountName")} | {"extraVolumes": "volumes"}
_REQUESTS = {"requestCPU": "cpu", "requestMemory": "memory"}
_LIMITS = {"limitCPU": "cpu", "limitMemory": "memory"}
CARRIED_OVER = (
    *(*_POD, *_REQUESTS, *_LIMITS, "env", "envFromSecret", "extraVolumeMounts", "hf_token", "imagePullSecret", "name"),
    *("nodeSelectorTerms", "replicaCount", "repository", "requestGPU", "requestGPUType", "resources", "tag"),
    "tolerations",
)


def workload_for(model: MappingNode, engine: MappingNode, release: MappingNode) -> LiveWorkload:
    metadata = picked(model, ["name"], model.place)
    metadata |= picked(mapping(release, "metadata"), ["namespace"], model.place)
    metadata |= renamed(mapping(release, "spec"), {"targetNamespace": "namespace"}, model.place)
    spec = renamed(model, {"replicaCount": "replicas"}, model.place)
    whole = new_mapping(model.place, kind="the chart's Deployment for", metadata=metadata, spec=spec)
    return workload_of(whole, _pod(model, engine), _container(model, engine), [])


def _pod(model: MappingNode, engine: MappingNode) -> MappingNode:
    pod = renamed(model, _POD, model.place)
    set_items(pod, "tolerations", [*mappings(engine, "tolerations"), *mappings(model, "tolerations")])
    if (terms := model.get("nodeSelectorTerms")) and "affinity" not in pod:
        for key in reversed(NODE_TERMS[1:]):
            terms = new_mapping(**{key: terms})
        pod.put("affinity", terms, model.places["nodeSelectorTerms"])
    if secret := model.get("imagePullSecret"):
        set_items(pod, "imagePullSecrets", [new_mapping(name=secret)])
    return pod


def _container(model: MappingNode, engine: MappingNode) -> MappingNode:
    container = renamed(model, {"extraVolumeMounts": "volumeMounts"}, model.place)
    container.put("name", "vllm", model.places.get("name"))
    container["resources"] = mapping(model, "resources") or _resources(model)
    if model.get("repository"):
        image = f"{model['repository']}:{model.get('tag') or 'latest'}"
        container.put("image", image, model.places.get("tag") or model.places["repository"])
    if isinstance(extra := mapping(model, "vllmConfig").get("extraArgs"), SequenceNode):
        container["args"] = words = SequenceNode()
        words.places = extra.places
        words += [_as_meant(extra, index) for index in range(len(extra))]
    secrets = [*_secret(model, "hf_token", "HF_TOKEN"), *_secret(engine, "vllmApiKey", "VLLM_API_KEY")]
    configs = mapping(engine, "configs")
    shared = [new_mapping(configs.places[name], name=name, value=value) for name, value in configs.items()]
    variables = {str(one.get("name")): one for one in (*shared, *secrets, *mappings(model, "env"))}
    set_items(container, "env", variables.values())
    if source := mapping(model, "envFromSecret"):
        set_items(container, "envFrom", [new_mapping(model.places["envFromSecret"], secretRef=source)])
    return container


def _as_meant(words: SequenceNode, index: int) -> Scalar:
    word = words[index]
    return Scalar.at(words.places[index], json.dumps(json_value(word)) if isinstance(word, dict | list) else word or "")


def _resources(model: MappingNode) -> MappingNode:
    requests, limits = renamed(model, _REQUESTS, model.place), renamed(model, _LIMITS, model.place)
    if model.get("requestGPU"):
        kind = str(model.get("requestGPUType") or "nvidia.com/gpu")
        key = "requestGPUType" if kind.startswith("nvidia") and "requestGPUType" in model else "requestGPU"
        limits.put(kind, model["requestGPU"], model.places[key])
    return new_mapping(requests=requests, limits=limits)


def _secret(holder: MappingNode, key: str, name: str) -> list[MappingNode]:
    given = holder.get(key)
    if isinstance(given, MappingNode):
        reference = renamed(given, {"secretName": "name", "secretKey": "key"}, given.place)
        return [new_mapping(holder.places[key], name=name, valueFrom=new_mapping(secretKeyRef=reference))]
    return [new_mapping(holder.places[key], name=name, value=given)] if given else []
