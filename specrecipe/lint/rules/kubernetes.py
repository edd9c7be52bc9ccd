"""Rules about the rendered pods. Service links and the grace period need no rule, since render always sets them."""

from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject
from specrecipe.plan.pod import DRAIN_FLAG
from specrecipe.recipe.sections.kubernetes_names import CACHE_PATH
from specrecipe.recipe.sections.kubernetes_values import size_in_bytes
from specrecipe.recipe.source import Route, value_at

OFFLINE_SWITCHES = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")


@rule("no-drain", "warning", "A rollout would abort running requests.", source="vllm/config/vllm.py")
def no_drain(subject: Subject) -> Iterator[Fault]:
    """With a shutdown timeout of 0, vLLM drops every running request as soon as its pod is told to stop.

    By default, the rendered manifests set a timeout of two minutes and a matching grace period.
    """
    if subject.args.integer(DRAIN_FLAG) == 0:
        yield Fault(
            subject.flag_route(DRAIN_FLAG),
            "A shutdown timeout of 0 aborts running requests at every rollout and node drain.",
            "Remove it, or set it to the number of seconds that your longest replies take.",
        )


@rule(
    "api-key-alone",
    "note",
    "An API key without a NetworkPolicy leaves inference open.",
    source="vllm/entrypoints/serve/middleware/authenticate.py",
)
def api_key_alone(subject: Subject) -> Iterator[Fault]:
    """vLLM checks the API key only under /v1 and a few other path prefixes. /invocations runs the model without the
    key.

    This is only a note, because the Service is internal to the cluster. Anything that exposes the Service should
    forward only /v1.
    """
    site = subject.plan.kubernetes
    if site.secrets.api_key and not site.network_policy:
        yield Fault(
            ("kubernetes", "secrets", "api_key"),
            "Any pod in the cluster can run the model through /invocations, which the API key does not guard.",
            "Name the clients in kubernetes.network_policy.allow, and expose only /v1 beyond the cluster.",
        )


@rule("offline-without-checkpoints", "error", "An offline pod has nowhere to find its checkpoints.")
def offline_without_checkpoints(subject: Subject) -> Iterator[Fault]:
    """A pod's cache starts empty. Without the hub, vLLM cannot resolve a model id and the server never starts.

    `kubernetes.offline`, HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE each turn off access to the hub.
    """
    plan = subject.plan
    from_hub = [model.name for model in plan.models if model.from_hub]
    has_cache = (
        plan.kubernetes.cache.claim
        or {"HF_HOME", "HF_HUB_CACHE"} & subject.env.keys()
        or _patch_fills_the_cache(subject)
    )
    if from_hub and not has_cache and (route := _offline_by(subject)):
        yield Fault(
            route,
            f"The pod cannot download {' or '.join(from_hub)}, and has no cache that could hold a copy.",
            "Set kubernetes.cache.claim, or point HF_HUB_CACHE in vllm.env at a volume. "
            "`specrecipe render --as mirror` lists what to put there.",
        )


def _offline_by(subject: Subject) -> Route | None:
    """The setting that takes the pod offline. huggingface_hub reads the first of its two variables that has a value."""
    is_by_key = subject.plan.kubernetes.offline and OFFLINE_SWITCHES[0] not in subject.env
    if is_by_key:
        return "kubernetes", "offline"
    name = next((name for name in OFFLINE_SWITCHES if subject.env.get(name)), None)
    return subject.variable_route(name) if name and subject.env[name].upper() in ("1", "ON", "YES", "TRUE") else None


def _patch_fills_the_cache(subject: Subject) -> bool:
    if not (pod := subject.patched_pod):
        return False
    empty = {volume["name"] for volume in pod.get("volumes", ()) if "emptyDir" in volume}
    filling = [
        mount
        for each in (*pod.get("initContainers", ()), *pod["containers"][1:])
        for mount in each.get("volumeMounts", ())
    ]
    mounts = (
        mount
        for mount in pod["containers"][0].get("volumeMounts", ())
        if f"{mount['mountPath']}/".startswith(f"{CACHE_PATH}/")
    )
    return any(mount.get("name") not in empty - {each.get("name") for each in filling} for mount in mounts)


@rule("gpu-groups-missing", "warning", "A pod that is not root may be unable to open its GPUs.")
def gpu_groups_missing(subject: Subject) -> Iterator[Fault]:
    """/dev/kfd and /dev/dri belong to the node's render and video groups, whose numbers differ between systems."""
    security = subject.plan.kubernetes.security
    groups = security.groups or value_at(subject.patched_pod, ("securityContext", "supplementalGroups"))
    if security.profile == "restricted" and subject.plan.gpus_per_node and not groups:
        yield Fault(
            ("kubernetes", "security", "profile"),
            f"User {security.user} is in no group that may open the GPUs' device files.",
            "Put the numbers from `getent group video render` on a GPU node in kubernetes.security.groups.",
        )


@rule("shared-memory-over-limit", "warning", "The pod's memory limit is smaller than its /dev/shm.")
def shared_memory_over_limit(subject: Subject) -> Iterator[Fault]:
    """/dev/shm is kept in memory. Kubernetes caps its size at the pod's memory limit, and counts its contents against
    that limit.
    """
    resources = subject.plan.kubernetes.resources
    if resources.memory and size_in_bytes(resources.shared_memory) > size_in_bytes(resources.memory):
        yield Fault(
            ("kubernetes", "resources", "memory"),
            f"The memory limit of {resources.memory} is less than the {resources.shared_memory} of shared memory.",
            "Raise kubernetes.resources.memory, or lower shared_memory.",
        )


@rule("alerts-cannot-work", "error", "The alerts would never fire, or never stop.")
def alerts_cannot_work(subject: Subject) -> Iterator[Fault]:
    """Alerts and the autoscaler read vLLM's statistics, so those must be on. Accepted length is at most the proposal
    length plus one, so an alert on a floor that high fires all the time.
    """
    plan = subject.plan
    if plan.kubernetes.keda and subject.args.switch("disable-log-stats"):
        message = "With statistics off, vLLM counts no requests, so the autoscaler has no metric to scale on."
        yield Fault(subject.flag_route("disable-log-stats"), message, "Remove disable-log-stats.")
    if not (plan.kubernetes.monitoring and plan.speculator.enabled):
        return
    if subject.args.switch("disable-log-stats"):
        yield Fault(
            subject.flag_route("disable-log-stats"),
            "With statistics off, vLLM updates no counters, so no alert can fire.",
            "Remove disable-log-stats.",
        )
    floor, ceiling = plan.kubernetes.alerts.min_accepted_length, subject.length + 1
    if floor and floor >= ceiling:
        yield Fault(
            ("kubernetes", "alerts", "min_accepted_length"),
            f"Accepted length cannot exceed {ceiling} at this proposal length, so a floor of {floor:g} always alerts.",
            "Set the floor well under what live traffic reaches.",
        )
