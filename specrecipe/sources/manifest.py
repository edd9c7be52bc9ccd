"""The vLLM container of a Deployment, and what its pod says about the cluster."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_FILE_BYTES
from specrecipe.recipe.gpus import GPUS
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.sections.kubernetes_names import CACHE_PATH, GPU_RESOURCE, REVISION_LABEL
from specrecipe.recipe.source import MappingNode, Scalar, SequenceNode, value_at
from specrecipe.sources.commands import in_container, listed
from specrecipe.sources.invocation import Invocation, Variables, unresolved

SECRET_VARIABLES = {"HF_TOKEN": "hub_token", "HUGGING_FACE_HUB_TOKEN": "hub_token", "VLLM_API_KEY": "api_key"}

_TEMPLATES = {
    "Deployment": ("spec", "template"),
    "StatefulSet": ("spec", "template"),
    "LeaderWorkerSet": ("spec", "leaderWorkerTemplate", "leaderTemplate"),
    "Pod": (),
}
_REFERENCE = re.compile(r"\$\$|\$\(([\w.-]+)\)")
_RENDERED_VARIABLES = ("HF_HOME", "VLLM_CACHE_ROOT", "TRITON_CACHE_DIR")
_READ_FROM_POD = {"containers", "volumes", "nodeSelector", "tolerations", "imagePullSecrets"}
_READ_FROM_CONTAINER = {"name", "image", "command", "args", "env", "volumeMounts"}


def from_manifests(objects: list[MappingNode]) -> Invocation:
    objects = [item for one in objects for item in (_mappings(one, "items") or [one])]
    servers = [found for one in objects for found in _servers_in(one)]
    if len(servers) != 1:
        count = f"{len(servers)} containers start" if servers else "No container starts"
        raise SpecrecipeError(f"{count} vLLM in these manifests.", "Import one Deployment that runs `vllm serve`.")
    workload, invocation = servers[0]
    if others := [f"{one.get('kind')} {value_at(one, ('metadata', 'name'))}" for one in objects if one is not workload]:
        invocation.notes.append(f"Other objects were not imported: {listed(others)}.")
    return invocation


def _mappings(parent: Any, *route: str) -> list[MappingNode]:
    items = value_at(parent, route)
    return [item for item in items if isinstance(item, MappingNode)] if isinstance(items, list) else []


def _servers_in(workload: MappingNode) -> Iterator[tuple[MappingNode, Invocation]]:
    route = _TEMPLATES.get(str(workload.get("kind")))
    template = None if route is None else value_at(workload, route)
    for container in _mappings(template, "spec", "containers"):
        notes: list[str] = []
        env, secrets = _environment(container, notes)
        command, arguments = (_expanded_words(container.get(key), env) for key in ("command", "args"))
        may_be_vllm = command or "vllm" in f"{container.get('image')} {container.get('name')} {arguments}"
        if may_be_vllm and (invocation := in_container(command, arguments, env)):
            invocation.notes += notes
            invocation.image = (
                Scalar.at(container.places["image"], str(container["image"])) if container.get("image") else None
            )
            invocation.kubernetes = {"secrets": secrets}
            _add_pod(invocation, workload, value_at(template, ("spec",)), container)
            if value_at(template, ("metadata", "labels", REVISION_LABEL)):
                _remove_what_render_added(invocation)
            yield workload, invocation


def _expanded(text: Any, env: Variables) -> str:
    """Kubernetes leaves a reference to an undefined variable as it is."""
    return _REFERENCE.sub(lambda match: env.get(match[1], match[0]) if match[1] else "$", str(text))[:MAX_FILE_BYTES]


def _expanded_words(words: Any, env: Variables) -> list[Scalar]:
    if not isinstance(words, SequenceNode):
        return []
    return [Scalar.at(words.places[index], _expanded(word, env)) for index, word in enumerate(words)]


def _environment(container: MappingNode, notes: list[str]) -> tuple[Variables, dict[str, Any]]:
    env: Variables = {}
    secrets = {}
    for variable in _mappings(container, "env"):
        name, secret = str(variable.get("name")), value_at(variable, ("valueFrom", "secretKeyRef"))
        if "valueFrom" not in variable:
            env[name] = Scalar.at(variable.place, _expanded(variable.get("value") or "", env))
            continue
        env[name] = Scalar.at(variable.place, unresolved(f"$({name})"))
        if name in SECRET_VARIABLES and isinstance(secret, dict):
            secrets[SECRET_VARIABLES[name]] = {"name": secret.get("name"), "key": secret.get("key")}
        else:
            notes.append(f"Left out {name}, which the cluster supplies. A kustomize overlay can add it back.")
    return env, secrets


def _add_pod(invocation: Invocation, workload: MappingNode, pod: MappingNode, container: MappingNode) -> None:
    for variable in _mappings(container, "env"):
        if "valueFrom" in variable:
            invocation.env.pop(str(variable.get("name")), None)
    name = value_at(workload, ("metadata", "name"))
    invocation.name = name and str(name).replace(".", "-")
    stated_hardware = str([pod.get("affinity"), pod.get("nodeSelector")])
    gpus = [gpu.name for gpu in GPUS.values() if any(word in stated_hardware for word in (gpu.name, *gpu.device_ids))]
    invocation.gpu = gpus[0] if len(gpus) == 1 else None
    replicas = value_at(workload, ("spec", "replicas"))
    tolerations = [one for one in _mappings(pod, "tolerations") if one.get("key") not in (None, GPU_RESOURCE)]
    invocation.kubernetes["secrets"]["image_pull"] = [one.get("name") for one in _mappings(pod, "imagePullSecrets")]
    invocation.kubernetes |= {
        "namespace": value_at(workload, ("metadata", "namespace")),
        "replicas": None if replicas in ("0", "1") else replicas,
        "placement": {
            "node_selector": pod.get("nodeSelector"),
            "tolerations": [
                {key: one.get(key) for key in ("key", "operator", "value", "effect")} for one in tolerations
            ],
        },
    }
    for route, (parent, key) in {
        ("name",): (workload.get("metadata"), "name"),
        ("kubernetes", "namespace"): (workload.get("metadata"), "namespace"),
        ("kubernetes", "replicas"): (workload.get("spec"), "replicas"),
        ("kubernetes", "secrets", "image_pull"): (pod, "imagePullSecrets"),
        ("kubernetes", "placement", "node_selector"): (pod, "nodeSelector"),
        ("kubernetes", "placement", "tolerations"): (pod, "tolerations"),
        ("kubernetes", "volumes"): (container, "volumeMounts"),
        ("kubernetes", "cache"): (container, "volumeMounts"),
    }.items():
        if isinstance(parent, MappingNode) and key in parent:
            invocation.places[route] = parent.places[key]
    left = [key for key in pod if key not in _READ_FROM_POD] + [
        key for key in container if key not in _READ_FROM_CONTAINER
    ]
    left += [f"container {one.get('name')}" for one in _mappings(pod, "containers") if one is not container]
    left += _add_claims(invocation.kubernetes, pod, container)
    invocation.notes.append(
        f"Render writes its own {', '.join(['labels', 'annotations', 'rollout', *left])}. "
        "Set what you miss under kubernetes, or in a kustomize overlay."
    )


def _add_claims(kubernetes: dict[str, Any], pod: MappingNode, container: MappingNode) -> list[str]:
    """Returns the mounts that are not claims, which a recipe cannot hold."""
    claims = {
        str(volume.get("name")): value_at(volume, ("persistentVolumeClaim", "claimName"))
        for volume in _mappings(pod, "volumes")
    }
    others = []
    for mount in _mappings(container, "volumeMounts"):
        name, path = str(mount.get("name")), str(mount.get("mountPath"))
        if not claims.get(name):
            others.append(f"mount of {path}")
        elif path == CACHE_PATH:
            kubernetes["cache"] = {"claim": claims[name]}
        else:
            volumes = kubernetes.setdefault("volumes", {})
            volumes[f"{name}-{len(volumes)}" if name in volumes else name] = {
                "claim": claims[name],
                "path": path,
                "sub_path": mount.get("subPath"),
                "read_only": mount.get("readOnly") == "true",
            }
    return others


def _remove_what_render_added(invocation: Invocation) -> None:
    """Render appends the launch flags to the Plan's, starting with --host."""
    invocation.words = list(takewhile(lambda word: word != "--host", invocation.words))
    for name in _RENDERED_VARIABLES:
        if invocation.env.get(name, "").startswith(f"{CACHE_PATH}/"):
            del invocation.env[name]
    timeout = invocation.env.pop("VLLM_ENGINE_READY_TIMEOUT_S", None)
    if timeout != str(Kubernetes().startup_timeout):
        invocation.kubernetes["startup_timeout"] = timeout
    if invocation.env.get("USER") == "vllm":
        invocation.kubernetes["security"] = {"profile": "restricted"}
        invocation.env = {name: value for name, value in invocation.env.items() if name not in ("HOME", "USER")}
    if invocation.env.get("HF_HUB_OFFLINE") == invocation.env.get("VLLM_NO_USAGE_STATS") == "1":
        invocation.kubernetes["offline"] = True
        del invocation.env["HF_HUB_OFFLINE"], invocation.env["VLLM_NO_USAGE_STATS"]
