"""What vLLM's container asks of its node."""

from specrecipe.recipe.source import MappingNode
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.host import gpus_asked
from specrecipe.sources.manifests.nodes import drop_empty, mapping, place_in


def take_resources(draft: Draft) -> None:
    resources = mapping(draft.server, "resources")
    requests, limits = resources.setdefault("requests", MappingNode()), mapping(resources, "limits")
    for name in gpus_asked(draft.server):
        if name.startswith("nvidia.com/"):
            draft.notes.append(f"Left out {name}. Also remove any node selector or runtime class that is for NVIDIA.")
        else:
            draft.offer("placement.gpu_resource", name)
        requests.pop(name, None)
        limits.pop(name, None)
    # Without a request, Kubernetes uses the limit. Copy it, because render's default request could exceed the limit.
    for name in ("cpu", "memory"):
        if name in limits and name not in requests:
            requests.put(name, limits[name], place_in(limits, name))
    draft.move("resources.cpu", requests, "cpu")
    if requests.get("memory") == limits.get("memory"):
        draft.move("resources.memory", limits, "memory")
    drop_empty(resources, "requests", "limits")
    drop_empty(draft.server, "resources")
