"""What keeps serving while a gate holds a new revision back."""

from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject

_SURGE = "Set kubernetes.rollout: surge, which needs one server's GPUs spare"


@rule("no-fallback", "note", "A lone replica is stopped before its successor has passed the gate.")
def no_fallback(subject: Subject) -> Iterator[Fault]:
    """The gate keeps a bad pod out of the Service, but `replace` has stopped the good one by then. Nothing serves
    until someone applies a sound recipe.
    """
    site = subject.plan.kubernetes
    if site.gate and site.rollout == "replace" and site.replicas == 1 and not site.autoscale:
        yield Fault(
            ("kubernetes", "gate"),
            "With one replica and rollout: replace, there is nothing to fall back on when a new pod is held.",
            f"{_SURGE}, or run two replicas.",
        )


@rule(
    "scale-down-removes-good-pods",
    "warning",
    "During a held rollout, an autoscaler would remove the pods that serve.",
    source="observed on Kubernetes 1.34",
)
def scale_down_removes_good_pods(subject: Subject) -> Iterator[Fault]:
    """`replace` lets one replica be unavailable, and the held pod is that one. So each replica that the autoscaler
    gives up is a good one, and at one replica only the held pod is left.
    """
    site = subject.plan.kubernetes
    if site.gate and site.rollout == "replace" and site.autoscale:
        yield Fault(
            ("kubernetes", "autoscale"),
            "With the gate and rollout: replace, scaling down during a held rollout removes the good pods first.",
            f"{_SURGE}.",
        )
