"""Finding every server among Kubernetes objects."""

from collections.abc import Iterator

from specrecipe.recipe.source import MappingNode
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.commands import within_limit
from specrecipe.sources.invocation import Invocation, opaque
from specrecipe.sources.manifests.container import servers_of
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.manifests.workload import GROUP, TEMPLATES, WORKERS, LiveWorkload, title_of

_KSERVE = ("InferenceService", "LLMInferenceService")
_UNREAD_KINDS = (
    *("AIMService", "Application", "CronJob", "DeploymentConfig", "DynamoGraphDeployment", "HelmRelease", "Model"),
    *("RayCluster", "RayClusterFleet", "RayService", "StormService"),
)


def from_manifests(documents: list[MappingNode], allowance: Allowance) -> list[Invocation]:
    objects = [item for one in documents for item in (mappings(one, "items") or [one])]
    owned = [one for one in objects if mappings(one, "metadata", "ownerReferences")]
    owners = [one for one in objects if not mappings(one, "metadata", "ownerReferences")]
    found: list[Invocation] = []
    # `kubectl get all` shows a server again in each ReplicaSet and Pod.
    for candidates in (owners, owned):
        for invocation in (invocation for one in candidates for invocation in _servers_in(one, objects, allowance)):
            found = within_limit([*found, invocation])
        if found:
            break
    return found


def _servers_in(one: MappingNode, objects: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    kind = str(one.get("kind"))
    if kind in _KSERVE:
        from specrecipe.sources.platforms.kserve import from_kserve

        yield from from_kserve(one, objects, allowance)
    elif (
        kind in _UNREAD_KINDS and "vllm" in (text := str(one.get("spec"))).lower() and "'servingEngineSpec'" not in text
    ):
        what = f"the command of {title_of(one)}, which is a kind of object that specrecipe does not read"
        yield opaque(
            one.places["kind"], what, "Use the pods that it creates as the input: `kubectl get pod NAME -o yaml`."
        )
    elif kind in TEMPLATES:
        templates = [mapping(one, *route) for route in (TEMPLATES[kind], *([WORKERS] if kind == GROUP else []))]
        for index, template in enumerate(filter(None, templates)):
            for container in mappings(template, "spec", "containers"):
                for invocation in servers_of(LiveWorkload(one, template, container, objects), allowance):
                    invocation.is_worker = index > 0
                    if not (invocation.is_worker and invocation.is_opaque):  # such as a worker that only joins Ray
                        yield invocation
