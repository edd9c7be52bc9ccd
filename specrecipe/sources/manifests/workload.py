"""The object that runs vLLM, among the others of its input."""

from typing import NamedTuple

from specrecipe.recipe.sections.kubernetes_names import REVISION_LABEL
from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.manifests.nodes import mapping

DEPLOYMENT, GROUP = "Deployment", "LeaderWorkerSet"
TEMPLATES = {
    DEPLOYMENT: ("spec", "template"),
    **dict.fromkeys(("StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Rollout"), ("spec", "template")),
    GROUP: ("spec", "leaderWorkerTemplate", "leaderTemplate"),
    "Pod": (),
}
WORKERS = ("spec", "leaderWorkerTemplate", "workerTemplate")


class LiveWorkload(NamedTuple):
    """A workload as the input has it."""

    whole: MappingNode
    template: MappingNode
    container: MappingNode  # vLLM's
    others: list[MappingNode]

    @property
    def kind(self) -> str:
        return str(self.whole["kind"])

    @property
    def name(self) -> str:
        return name_of(self.whole)

    @property
    def title(self) -> str:
        return title_of(self.whole)

    @property
    def pod_labels(self) -> dict[str, str]:
        return texts(self.template, "metadata", "labels")

    @property
    def is_rendered(self) -> bool:
        """Whether specrecipe wrote it."""
        return REVISION_LABEL in self.pod_labels

    def neighbours(self, *kinds: str) -> list[MappingNode]:
        """An object that names no namespace may be applied to any."""
        own = value_at(self.whole, ("metadata", "namespace"))
        return [
            one
            for one in self.others
            if one.get("kind") in kinds and (not own or value_at(one, ("metadata", "namespace")) in (None, own))
        ]


def name_of(one: MappingNode) -> str:
    return str(value_at(one, ("metadata", "name")) or "")


def title_of(one: MappingNode) -> str:
    return f"{one.get('kind')} {name_of(one)}".rstrip()


def texts(parent: MappingNode, *route: str) -> dict[str, str]:
    return {key: str(value or "") for key, value in mapping(parent, *route).items()}


def is_from_a_cluster(one: MappingNode) -> bool:
    return "uid" in mapping(one, "metadata")
