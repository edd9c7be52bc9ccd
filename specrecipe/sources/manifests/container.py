"""The servers that one container starts."""

import re
from collections.abc import Iterator

from specrecipe.recipe.gpus import GPUS
from specrecipe.recipe.source import Location, MappingNode, Problem, Scalar, value_at
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.commands import in_container
from specrecipe.sources.invocation import Invocation, Unseen, opaque
from specrecipe.sources.manifests.environment import Environment
from specrecipe.sources.manifests.host import gpus_asked, host_of
from specrecipe.sources.manifests.nodes import mapping, mappings, place_in
from specrecipe.sources.manifests.rendered import recipe_name, without_launch_flags
from specrecipe.sources.manifests.workload import DEPLOYMENT, LiveWorkload
from specrecipe.sources.places import first_line

_NUMBER_OR_BOOLEAN = re.compile(r"-?\d+(\.\d+)?|(?i:true|false|yes|no|on|off)")


def servers_of(workload: LiveWorkload, allowance: Allowance) -> list[Invocation]:
    container, environment = workload.container, Environment(workload, allowance)
    command, arguments = environment.words("command"), environment.words("args")
    is_named_so = "vllm" in f"{container.get('image')} {container.get('name')} {arguments}".lower()
    found = in_container(image_in(container), command, arguments, environment.scope)
    found = [one for one in found if is_named_so or not one.is_guess]
    if not found and "vllm" in str(container.get("image")) and gpus_asked(container):
        what = f"the command that the container {container.get('name')} runs"
        found = [opaque(start_of(container), what, "Write it in the manifest, or use its script as the input.")]
    lacks_selector = workload.kind in (DEPLOYMENT, "StatefulSet") and "selector" not in mapping(workload.whole, "spec")
    is_patch = image_in(container) is None or lacks_selector
    for invocation in found:
        describe(invocation, workload, environment, is_partial=is_patch)
        invocation.traps += _refused_by_kubernetes(container, is_patch=is_patch)
        invocation.host.is_shared = len(found) > 1
        if is_patch:
            what, remedy = "the base of this object, which is only a patch", "Pipe in `kustomize build`."
            invocation.unseen.append(Unseen(start_of(container), what, remedy, "variables"))
        if workload.is_rendered:
            invocation.words = without_launch_flags(invocation.words)
    return found


def _refused_by_kubernetes(container: MappingNode, *, is_patch: bool) -> Iterator[Problem]:
    words = [word for key in ("command", "args") if isinstance(items := container.get(key), list) for word in items]
    for text in (*words, *(variable.get("value") for variable in mappings(container, "env"))):
        if isinstance(text, Scalar) and not text.quoted and _NUMBER_OR_BOOLEAN.fullmatch(text):
            message = "YAML reads this as a number or a boolean, and Kubernetes takes only text here."
            yield Problem(text.place, message, "Put quotes around it.", "mangled-value")
    requests, limits = (mapping(container, "resources", kind) for kind in ("requests", "limits"))
    for name in gpus_asked(container):
        if name in requests and limits.get(name, requests[name] if is_patch else None) != requests[name]:
            message = "Kubernetes refuses a request for GPUs without an equal limit."
            yield Problem(requests.places[name], message, "Set the number only under limits.", "gpu-request")


def describe(invocation: Invocation, workload: LiveWorkload, environment: Environment, *, is_partial: bool) -> None:
    """Adds what the manifests say of the server."""
    invocation.workload = workload._replace(others=[one for one in workload.others if one is not workload.whole])
    invocation.gpu = _gpu(mapping(workload.template, "spec"))
    invocation.image = invocation.image or image_in(workload.container)
    invocation.host = host_of(workload, start_of(workload.container), is_partial=is_partial)
    invocation.inherited = environment.inherited
    invocation.unseen += environment.unseen
    if (name := recipe_name(workload)) and (place := place_in(workload.whole.get("metadata"), "name")):
        invocation.name, invocation.places["name",] = name, place


def image_in(container: MappingNode) -> Scalar | None:
    image = container.get("image")
    return Scalar.at(container.places["image"], image) if isinstance(image, str) and image else None


def start_of(container: MappingNode) -> Location:
    return first_line(container.places.get("name") or container.place)


def _gpu(pod: MappingNode) -> str | None:
    stated = str([value_at(pod, ("affinity", "nodeAffinity")), pod.get("nodeSelector")]).upper()
    names = [gpu.name for gpu in GPUS.values() if any(word.upper() in stated for word in (gpu.name, *gpu.device_ids))]
    return names[0] if len(names) == 1 else None
