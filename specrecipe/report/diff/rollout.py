"""What Kubernetes does when a recipe's new objects are applied over its old ones."""

from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.lint.formats import counted
from specrecipe.render.kubernetes.metadata import http_selector
from specrecipe.report.diff.cautions import Caution
from specrecipe.report.diff.clients import lost_addresses
from specrecipe.report.diff.side import Identity, Side

# Only fields that a recipe can set are listed. Jobs and immutable ConfigMaps are named after their content, so they
# never change.
_IMMUTABLE = {"Deployment": ("selector",), "Service": ("clusterIP", "clusterIPs", "loadBalancerClass")}


class Disruption(NamedTuple):
    restarts: bool
    downtime: bool
    summary: str


def rollout_of(old: Side, new: Side, running_revision: str | None = None) -> Disruption:
    """`running_revision` comes from the committed output, which another release of specrecipe may have rendered."""
    is_same_pod = running_revision == new.revision if running_revision else old.template == new.template
    restarts = not is_same_pod or Identity.of(old.workload) != Identity.of(new.workload)
    start = "Servers restart" if restarts else "No server restarts"
    if cause := next(_outages(old, new, restarts), None):
        return Disruption(restarts, True, f"{start}, {'and' if restarts else 'but'} the service goes down: {cause}.")
    if not restarts:
        return Disruption(False, False, f"{start}.")
    if new.plan.kubernetes.rollout == "surge":
        spare = f", which takes {counted(each, 'spare GPU')}" if (each := new.size.gpus_per_server) else ""
        return Disruption(True, False, f"{start}, and the service stays up: each new server starts first{spare}.")
    return Disruption(True, False, f"{start} one at a time, and the service stays up with one server fewer.")


def rollout_cautions(old: Side, new: Side) -> Iterator[Caution]:
    for identity, field in _immutable_changes(old, new):
        remedy = "Delete it before you apply, or keep the old value."
        yield Caution("cannot-change-in-place", f"Kubernetes cannot change the {field} of {identity}. {remedy}")
    if _hands_over(old, new) and old.plan.kubernetes.replicas > 1:
        message = f"Turning autoscale on cuts the {old.plan.kubernetes.replicas} replicas to one"
        yield Caution("replicas-reset", f"{message}, unless you first run the step that render prints.")


def _outages(old: Side, new: Side, restarts: bool) -> Iterator[str]:
    site = new.plan.kubernetes
    yield from lost_addresses(old, new)
    for identity, _ in _immutable_changes(old, new):
        yield f"{identity} must be deleted and created again"
    if Identity.of(old.workload) != Identity.of(new.workload):
        yield f"{Identity.of(new.workload)} takes the place of {Identity.of(old.workload)}"
    if restarts and not _reaches_old_pods(old, new):
        yield "the old servers are cut off before a new one is ready"
    if restarts and site.rollout == "replace" and (site.fewest_replicas == 1 or _hands_over(old, new)):
        which = "if the autoscaler runs just one server, that" if site.autoscale else "the only server"
        yield f"{which} stops before its successor starts. To avoid that, run two or set kubernetes.rollout to surge"


def _hands_over(old: Side, new: Side) -> bool:
    return bool(new.plan.kubernetes.autoscale) and not old.plan.kubernetes.autoscale


def _immutable_changes(old: Side, new: Side) -> Iterator[tuple[Identity, str]]:
    for identity in (identity for identity in new.objects if identity in old.objects):
        before, after = old.objects[identity]["spec"], new.objects[identity]["spec"]
        yield from ((identity, key) for key in _IMMUTABLE.get(identity.kind, ()) if before.get(key) != after.get(key))


def _reaches_old_pods(old: Side, new: Side) -> bool:
    """The Service and the NetworkPolicy change at once, while the old pods still serve."""
    service, port = new.service["spec"], old.plan.kubernetes.port
    selects = service["selector"].items() <= (old.serving_pod["metadata"]["labels"] | http_selector(old.plan)).items()
    target = service["ports"][0].get("targetPort")
    is_admitted = not new.plan.kubernetes.network_policy or new.plan.kubernetes.port == port
    return selects and is_admitted and (isinstance(target, str) or target == port)
