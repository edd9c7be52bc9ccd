"""The recipe settings that KServe cannot express. Those that would not run are refused, and the rest get a note."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.kserve import (
    DEPLOYMENT_SUFFIX,
    MAIN_CONTAINER,
    PRESET_EMPTY_FOLDERS,
    PRESET_VARIABLES,
    SERVING_PORT,
    pod_selector,
)
from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER, SHARED_MEMORY_PATH
from specrecipe.recipe.source import value_at
from specrecipe.render.kserve.preset import containers_of, shared_memory_of
from specrecipe.render.kubernetes.container import container_named
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.probe_container import mounts_holding
from specrecipe.render.kubernetes.server_template import without_gate

_PRESET_HANDLERS: dict[tuple[str, ...], str] = {
    ("startupProbe",): "httpGet",
    ("readinessProbe",): "httpGet",
    ("livenessProbe",): "httpGet",
    ("lifecycle", "preStop"): "exec",
}
_LONGEST_NAME = 63 - len(DEPLOYMENT_SUFFIX)  # beyond it, KServe names its Deployment by a digest
_REPLICAS_THAT_LOSE_ONE = 4  # Kubernetes' default lets a quarter be unavailable, rounded down


def refuse_what_cannot_run(plan: Plan) -> None:
    for reason, remedy in _obstacles(plan):
        raise SpecrecipeError(f"{plan.name} cannot be rendered for KServe: {reason}.", remedy)


def differences(plan: Plan) -> list[str]:
    template = without_gate(plan)
    return [
        *_of_the_rollout(plan),
        *_of_the_labels(plan, template),
        *_of_the_pod(plan, template["spec"]),
        *_of_the_job(plan),
        "The command replaces that of KServe's preset, so KServe's own TLS setting does not reach vLLM.",
    ]


def _obstacles(plan: Plan) -> Iterator[tuple[str, str]]:
    site = plan.kubernetes
    if plan.hardware.nodes > 1:
        yield (
            f"hardware.nodes is {plan.hardware.nodes}, and this form is for a server on one node",
            "Render this recipe without --as kserve. That gives a LeaderWorkerSet, which needs no KServe.",
        )
    if site.port != SERVING_PORT:
        yield (
            f"kubernetes.port is {site.port}, and KServe sends requests to port {SERVING_PORT} alone",
            f"Remove kubernetes.port. To keep {site.port} for clients, set kubernetes.service.port.",
        )
    if site.keda and len(plan.name) > _LONGEST_NAME:
        yield (
            "its name is so long that KServe would shorten it, and kubernetes.autoscale would not find the Deployment",
            f"Give the recipe a name of at most {_LONGEST_NAME} characters.",
        )
    yield from _obstacles_in_the_pod(without_gate(plan)["spec"])


def _obstacles_in_the_pod(pod: Object) -> Iterator[tuple[str, str]]:
    server = container_named(pod, SERVER_CONTAINER)
    if any(one["name"] == MAIN_CONTAINER for one in containers_of(pod)):
        yield (
            f"kubernetes.pod_patch adds a container called {MAIN_CONTAINER}, which is KServe's name for the server",
            "Give that container another name.",
        )
    for route, handler in _PRESET_HANDLERS.items():
        if (given := value_at(server, route)) and handler not in given:
            yield (
                f"kubernetes.pod_patch gives vLLM a {route[-1]} that does not use {handler}. KServe would add its "
                f"preset's {handler}, and Kubernetes refuses a pod that has both",
                f"Use {handler} there, or take the {route[-1]} out of the patch.",
            )
    for variable in server.get("env", ()):
        if variable["name"] in PRESET_VARIABLES and not variable.get("value"):
            yield (
                f"{variable['name']} is empty or comes from valueFrom, and KServe would add its preset's value",
                "Give it a plain value in vllm.env, and take it out of kubernetes.pod_patch.",
            )


def _of_the_rollout(plan: Plan) -> Iterator[str]:
    site = plan.kubernetes
    most = site.keda.max if site.keda else site.replicas
    if site.rollout == "replace":
        yield (
            "KServe 0.20 cannot express kubernetes.rollout: replace. It starts a new pod before it stops an old one, "
            "so with up to three replicas an update waits until one server's GPUs are free."
        )
    elif most >= _REPLICAS_THAT_LOSE_ONE or (site.autoscale and not site.keda):
        yield (
            "KServe 0.20 cannot express kubernetes.rollout: surge. With four replicas or more, it stops up to a "
            "quarter of the old pods before any new one is ready."
        )
    if site.autoscale:
        yield (
            f"kubernetes.autoscale leaves the replicas to an autoscaler of the Deployment "
            f"NAME{DEPLOYMENT_SUFFIX}, which KServe makes. Do not add KServe's own spec.scaling as well."
        )


def _of_the_labels(plan: Plan, template: Object) -> Iterator[str]:
    site, own = plan.kubernetes, pod_selector(plan.name)
    if site.selector:
        yield (
            "kubernetes.selector is left out: KServe makes its own Deployment, and cannot adopt yours. "
            "Delete the old Deployment once KServe's pods are ready."
        )
    for key in sorted(template["metadata"].keys() - {"labels", "annotations"}):
        yield f"kubernetes.pod_patch.metadata.{key} is left out: KServe gives its pods only labels and annotations."
    given = {
        "labels": site.labels,
        "server_labels": site.server_labels,
        "pod_patch": template["metadata"].get("labels", {}),
    }
    for key, labels in given.items():
        for label in (label for label in labels if label in own):
            yield f"The pods do not get {label} from kubernetes.{key}, since KServe sets that label and selects by it."
    if keys := [f"kubernetes.{key}" for key, labels in given.items() if labels.keys() - own.keys()]:
        yield (
            f"KServe 0.20 puts the pods' labels, from {' and '.join(keys)}, into a selector that cannot change. "
            f"If you change them later, delete the Deployment NAME{DEPLOYMENT_SUFFIX}, which stops its servers."
        )


def _of_the_pod(plan: Plan, pod: Object) -> Iterator[str]:
    server = container_named(pod, SERVER_CONTAINER)
    removed = [f"the {route[-1]}" for route in _PRESET_HANDLERS if not value_at(server, route)]
    removed += [] if shared_memory_of(server) else [f"the volume at {SHARED_MEMORY_PATH}"]
    removed += [] if pod.get("terminationGracePeriodSeconds") is not None else ["the grace period"]
    for what in removed:
        yield f"kubernetes.pod_patch removes {what}, but KServe's preset puts its own in that place."
    if "envFrom" in server:
        names = ", ".join(PRESET_VARIABLES)
        yield f"KServe's preset overrides the envFrom in kubernetes.pod_patch for {names}. Set those in vllm.env."
    for path in dict.fromkeys([*plan.folders, *(word for flag in plan.flags for word in flag)]):
        for folder in PRESET_EMPTY_FOLDERS:
            if PurePosixPath(path).is_relative_to(folder) and not mounts_holding(pod, [path]):
                yield (
                    f"KServe's preset mounts an empty folder at {folder}, so the pod starts without {path}. "
                    "If vLLM must find it there, mount it with kubernetes.volumes."
                )


def _of_the_job(plan: Plan) -> Iterator[str]:
    if plan.kubernetes.smoke_job:
        yield (
            "kubernetes.smoke_job is left out: the Job finds new pods by a label that changes, which KServe 0.20 "
            "cannot give them. Run `specrecipe smoke RECIPE --url URL` against the server instead."
        )
