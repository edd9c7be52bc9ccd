"""The smoke Job, the ConfigMaps with its settings and code, and the Service through which it finds each server."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import REVISION_LABEL
from specrecipe.render.kubernetes.deployment import replacement_seconds
from specrecipe.render.kubernetes.metadata import (
    PORT,
    Object,
    derived_name,
    digest,
    http_selector,
    labels,
    new_object,
    selector,
)
from specrecipe.render.kubernetes.server_pod import revision
from specrecipe.render.kubernetes.service import PORTS
from specrecipe.render.kubernetes.smoke_pod import measuring_seconds, smoke_spec
from specrecipe.render.probe_bundle import ProbeBundle, probe_bundle

TEST_LABEL = "specrecipe/smoke"
# In a field of its own, the Service's name can follow an overlay's prefix or suffix.
SERVICE_ANNOTATION = "specrecipe/service"
_SERVICE_VARIABLE = "SMOKE_SERVICE"
_KEPT_SECONDS = 7 * 24 * 3600
_GITOPS = {
    "argocd.argoproj.io/hook": "PostSync",
    "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation",
}
_ROOM_FOR_KUSTOMIZE = len("-0123456789")


def smoke_objects(plan: Plan) -> list[Object]:
    """They are named after their content: a Job cannot be changed, and a new name is in nobody's DNS cache."""
    bundle = probe_bundle(plan)
    return _objects(plan, bundle, digest(_objects(plan, bundle, "")))


def smoke_job_name(plan: Plan) -> str:
    return str(smoke_objects(plan)[-1]["metadata"]["name"])


def smoke_selector(plan: Plan) -> str:
    """For `kubectl -l`: the objects of this recipe's smoke Jobs, present and past, and nothing of a trial."""
    return f"app.kubernetes.io/instance={plan.name},{TEST_LABEL}"


def _objects(plan: Plan, bundle: ProbeBundle, stamp: str) -> list[Object]:
    name = derived_name(plan.name, f"smoke-{stamp}", limit=63 - _ROOM_FOR_KUSTOMIZE)
    own = selector(plan.name, "smoke") | {TEST_LABEL: stamp}
    new_pods = http_selector(plan) | {REVISION_LABEL: revision(plan)}
    headless = {"clusterIP": "None", "selector": new_pods, "ports": PORTS}
    return [
        *(
            new_object(plan, "v1", "ConfigMap", name + suffix, own) | {"immutable": True, "data": files}
            for suffix, files in bundle.config_maps.items()
        ),
        new_object(plan, "v1", "Service", name, own) | {"spec": headless},
        _job(plan, bundle, name, own),
    ]


def _job(plan: Plan, bundle: ProbeBundle, name: str, own: dict[str, str]) -> Object:
    replicas = plan.kubernetes.replicas
    wait = replicas * replacement_seconds(plan)
    url = f"{plan.pod.scheme}://$({_SERVICE_VARIABLE}):{PORT}"
    arguments = ["--url", url, "--replicas", str(replicas), "--wait", str(wait), "--print-result"]
    pod = smoke_spec(plan, bundle, name, plan.name, arguments)
    service = {"fieldRef": {"fieldPath": f"metadata.annotations['{SERVICE_ANNOTATION}']"}}
    pod["containers"][0]["env"].append({"name": _SERVICE_VARIABLE, "valueFrom": service})
    job = new_object(plan, "batch/v1", "Job", name, own)
    job["metadata"]["annotations"] = _GITOPS
    job["spec"] = {
        "backoffLimit": 0,
        # A drain or a preemption during the long wait is no verdict, and gets another pod.
        "podFailurePolicy": {
            "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
        },
        "activeDeadlineSeconds": wait + replicas * measuring_seconds(plan),
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "template": {"metadata": {"labels": labels(plan, own), "annotations": {SERVICE_ANNOTATION: name}}, "spec": pod},
    }
    return job
