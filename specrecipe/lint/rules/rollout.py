"""Rules about which pods keep serving while the gate keeps a new revision out of the Service."""

from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject

_SURGE = "Set kubernetes.rollout: surge, which needs spare GPUs for one more server"
# A recipe does not say in which form it will be rendered, so each remedy covers KServe too.
_UNDER_KSERVE = "With `render --as kserve`, kubernetes.rollout has no effect"


@rule("no-fallback", "note", "The only replica is stopped before its replacement has passed the gate.")
def no_fallback(subject: Subject) -> Iterator[Fault]:
    """The gate keeps a bad pod out of the Service, but `rollout: replace` has already stopped the good pod. Nothing
    serves requests until someone applies a working recipe.

    This does not apply under KServe, which ignores `kubernetes.rollout` and starts the new pod first.
    """
    site = subject.plan.kubernetes
    if site.gate and site.rollout == "replace" and site.replicas == 1 and not site.autoscale:
        yield Fault(
            ("kubernetes", "gate"),
            "With one replica and rollout: replace, nothing serves requests if the new pod fails the gate.",
            f"{_SURGE}, or run two replicas. {_UNDER_KSERVE}, and the old pod keeps serving without this change.",
        )


@rule(
    "scale-down-removes-good-pods",
    "warning",
    "While the gate blocks a rollout, an autoscaler would remove the working pods.",
    source="observed on Kubernetes 1.34",
)
def scale_down_removes_good_pods(subject: Subject) -> Iterator[Fault]:
    """`rollout: replace` allows one replica to be unavailable, and the new pod that failed the gate is that replica. So
    every replica that the autoscaler removes is a working one. At one replica, only the failed pod is left.

    KServe ignores `kubernetes.rollout`. With up to three replicas it behaves like `surge`. With more, it stops up to a
    quarter of the old pods before a new one is ready.
    """
    site = subject.plan.kubernetes
    if site.gate and site.rollout == "replace" and site.autoscale:
        yield Fault(
            ("kubernetes", "autoscale"),
            "With rollout: replace, scaling down while the gate blocks a rollout removes the working pods first.",
            f"{_SURGE}. {_UNDER_KSERVE}. There, allow at most three replicas, so that no old pod stops before a new "
            "one is ready.",
        )
