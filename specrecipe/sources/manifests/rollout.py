"""How many pods there are, and how they are replaced."""

from specrecipe.facts import kserve
from specrecipe.recipe.sections.kubernetes_names import MANAGED_BY_LABEL
from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.nodes import mapping, place_in
from specrecipe.sources.manifests.workload import DEPLOYMENT, GROUP, LiveWorkload, texts, title_of

_DEFAULTS = {"revisionHistoryLimit": "10", "progressDeadlineSeconds": "600", "minReadySeconds": "0", "paused": "false"}


def autoscaler_of(workload: LiveWorkload) -> MappingNode | None:
    for scaler in workload.neighbours("ScaledObject", "HorizontalPodAutoscaler"):
        target = mapping(scaler, "spec", "scaleTargetRef")
        if (target.get("kind", DEPLOYMENT), target.get("name")) == (workload.kind, workload.name):
            return scaler
    return None


def take_rollout(draft: Draft) -> None:
    workload = draft.workload
    spec = mapping(workload.whole, "spec")
    if _surges(workload.kind, spec):
        draft.set("rollout", "surge", place_in(spec, "strategy"))
    defaults = _DEFAULTS | (
        {"progressDeadlineSeconds": spec.get("progressDeadlineSeconds")} if workload.is_rendered else {}
    )
    if lost := [field for field, default in defaults.items() if spec.get(field, default) != default]:
        draft.notes.append(f"Left out these fields of {workload.title}, which have no recipe key: {', '.join(lost)}.")
    if workload.kind == GROUP and not workload.is_rendered:
        draft.notes.append("Render builds the workers from the leader's pod template. Their number follows --nnodes.")
    _take_replicas(draft, spec)
    _leave_the_budget(draft)


def _leave_the_budget(draft: Draft) -> None:
    """Kubernetes evicts no pod that two budgets cover, so every drain would stop."""
    workload = draft.workload
    for budget in workload.neighbours("PodDisruptionBudget"):
        is_ours = texts(budget, "metadata", "labels").get(MANAGED_BY_LABEL) == "specrecipe"
        if not is_ours and texts(budget, "spec", "selector", "matchLabels").items() <= workload.pod_labels.items():
            draft.set("disruption_budget", False, place_in(budget, "kind"))


def _surges(kind: str, spec: MappingNode) -> bool:
    if kind == DEPLOYMENT and value_at(spec, ("strategy", "type")) != "Recreate":
        return value_at(spec, ("strategy", "rollingUpdate", "maxSurge")) not in ("0", "0%")
    return value_at(spec, ("rolloutStrategy", "rollingUpdateConfiguration", "maxSurge")) not in (None, "0", "0%")


def _take_replicas(draft: Draft, spec: MappingNode) -> None:
    workload, scaler = draft.workload, autoscaler_of(draft.workload)
    stays = workload.kind == DEPLOYMENT or (workload.kind in (GROUP, kserve.KIND) and workload.is_rendered)
    if not (stays and (scaler or (workload.is_rendered and "replicas" not in spec))):
        if "replicas" in spec and not draft.offer("replicas", spec["replicas"], spec.places["replicas"]):
            draft.notes.append(f"The replicas of {workload.title} are not a count of 1 or more, so the recipe has 1.")
        if scaler:
            draft.notes.append(f"Point {title_of(scaler)} at the new workload, and set kubernetes.autoscale: external.")
        return
    limits = mapping(scaler, "spec")
    draft.set("autoscale", "external", place_in(limits, "scaleTargetRef"))
    draft.offer("replicas", limits.get("minReplicas") or limits.get("minReplicaCount"))
    if scaler and "replicas" in spec:
        draft.notes.append(
            f"{title_of(scaler)} sets the replicas, so the manifests will state none. Hand that field over before "
            "the first apply, or it falls to 1. See docs/how-to/take-over-a-deployment.md."
        )
