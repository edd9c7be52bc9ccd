"""Finding the one container that starts vLLM, and reading its command."""

from collections.abc import Iterator
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_FILE_BYTES
from specrecipe.recipe.gpus import GPUS
from specrecipe.recipe.source import MappingNode, Scalar, SequenceNode, value_at
from specrecipe.sources.commands import in_container
from specrecipe.sources.invocation import Invocation, Variables, unresolved
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.manifests.rendered import recipe_name, without_launch_flags
from specrecipe.sources.manifests.resources import gpus_asked
from specrecipe.sources.manifests.variables import REFERENCE
from specrecipe.sources.manifests.workload import TEMPLATES, LiveWorkload


def from_manifests(objects: list[MappingNode]) -> Invocation:
    objects = [item for one in objects for item in (mappings(one, "items") or [one])]
    servers = [found for one in objects for found in _servers_in(one, objects)]
    # A router or an exporter may have vLLM in its name, but has no GPU.
    servers = [found for found in servers if gpus_asked(found[0].container)] or servers
    if len(servers) != 1:
        count = f"{len(servers)} containers start" if servers else "No container starts"
        raise SpecrecipeError(f"{count} vLLM in these manifests.", "Import one Deployment that runs `vllm serve`.")
    workload, invocation = servers[0]
    invocation.workload, invocation.gpu = workload, _gpu(mapping(workload.template, "spec"))
    if image := workload.container.get("image"):
        invocation.image = Scalar.at(workload.container.places["image"], str(image))
    if name := recipe_name(workload):
        invocation.name = name
        invocation.places["name",] = workload.whole["metadata"].places["name"]
    if workload.is_rendered:
        invocation.words = without_launch_flags(invocation.words)
    return invocation


def _servers_in(one: MappingNode, objects: list[MappingNode]) -> Iterator[tuple[LiveWorkload, Invocation]]:
    route = TEMPLATES.get(str(one.get("kind")))
    template = MappingNode() if route is None else mapping(one, *route)
    for container in mappings(template, "spec", "containers"):
        env = _environment(container)
        command, arguments = (_expanded_words(container.get(key), env) for key in ("command", "args"))
        may_be_vllm = command or "vllm" in f"{container.get('image')} {container.get('name')} {arguments}"
        if may_be_vllm and (invocation := in_container(command, arguments, env)):
            yield LiveWorkload(one, template, container, [other for other in objects if other is not one]), invocation


def _expanded(text: Any, env: Variables) -> str:
    """Kubernetes leaves a reference to an undefined variable as it is."""
    return REFERENCE.sub(lambda match: env.get(match[1], match[0]) if match[1] else "$", str(text))[:MAX_FILE_BYTES]


def _expanded_words(words: Any, env: Variables) -> list[Scalar]:
    if not isinstance(words, SequenceNode):
        return []
    return [Scalar.at(words.places[index], _expanded(word, env)) for index, word in enumerate(words)]


def _environment(container: MappingNode) -> Variables:
    env: Variables = {}
    for variable in mappings(container, "env"):
        name = str(variable.get("name"))
        value = unresolved(f"$({name})") if variable.get("valueFrom") else _expanded(variable.get("value") or "", env)
        env[name] = Scalar.at(variable.place, value)
    return env


def _gpu(pod: MappingNode) -> str | None:
    stated = str([value_at(pod, ("affinity", "nodeAffinity")), pod.get("nodeSelector")])
    gpus = [gpu.name for gpu in GPUS.values() if any(word in stated for word in (gpu.name, *gpu.device_ids))]
    return gpus[0] if len(gpus) == 1 else None
