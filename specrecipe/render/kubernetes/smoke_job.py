"""The smoke Job, the ConfigMaps with its settings and prompts, and the Services through which it finds each server."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import GATE_PORT, INSTANCE_LABEL, PORT_NAME, REVISION_LABEL
from specrecipe.render.kubernetes.deployment import replacement_seconds
from specrecipe.render.kubernetes.gate import GATE_PORT_NAME
from specrecipe.render.kubernetes.metadata import (
    Object,
    apart_from_servers,
    derived_name,
    digest,
    http_selector,
    labels,
    new_object,
    selector,
)
from specrecipe.render.kubernetes.probe_container import code_name
from specrecipe.render.kubernetes.server_template import revision
from specrecipe.render.kubernetes.smoke_pod import measuring_seconds, smoke_spec
from specrecipe.render.probe_bundle import PROMPTS_FILE, ProbeBundle, probe_bundle

TEST_LABEL = "specrecipe/smoke"
JOB_FILE = "smoke-job.yaml"
# In a field of its own, a Service's name can follow an overlay's prefix or suffix.
SERVICE_ANNOTATIONS = {"SMOKE_SERVICE": "specrecipe/service", "GATE_SERVICE": "specrecipe/gate-service"}
_GITOPS = {
    "argocd.argoproj.io/hook": "PostSync",
    "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation",
}
IGNORE_DISRUPTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
_ROOM_FOR_KUSTOMIZE = len("-0123456789")


def smoke_files(plan: Plan) -> dict[str, list[Object]]:
    """They are named after their content: a Job cannot be changed, and a new name is in nobody's DNS cache."""
    bundle = probe_bundle(plan)
    prompts = [_prompts(plan, bundle.data[PROMPTS_FILE])] if PROMPTS_FILE in bundle.data else []
    shared = [code_name(plan), *(each["metadata"]["name"] for each in prompts)]
    files = {JOB_FILE: _objects(plan, bundle, shared, digest(_objects(plan, bundle, shared, "")))}
    return files | ({"smoke-prompts.yaml": prompts} if prompts else {})


def smoke_job_name(plan: Plan) -> str:
    return str(smoke_files(plan)[JOB_FILE][-1]["metadata"]["name"])


def smoke_selector(plan: Plan) -> str:
    """For `kubectl -l`: the objects of this recipe's smoke Jobs, present and past, and nothing of a trial."""
    return f"{INSTANCE_LABEL}={plan.name},{TEST_LABEL}"


def _own_labels(plan: Plan, stamp: str) -> dict[str, str]:
    return selector(plan.name, "smoke") | {TEST_LABEL: stamp}


def _config_map(plan: Plan, name: str, stamp: str, files: dict[str, str]) -> Object:
    return new_object(plan, "v1", "ConfigMap", name, _own_labels(plan, stamp)) | {"immutable": True, "data": files}


def _prompts(plan: Plan, text: str) -> Object:
    stamp = digest(text)
    return _config_map(plan, derived_name(plan.name, f"prompts-{stamp}"), stamp, {PROMPTS_FILE: text})


def _objects(plan: Plan, bundle: ProbeBundle, shared: list[str], stamp: str) -> list[Object]:
    name = derived_name(plan.name, f"smoke-{stamp}", limit=63 - _ROOM_FOR_KUSTOMIZE)
    own, new_pods = _own_labels(plan, stamp), http_selector(plan) | {REVISION_LABEL: revision(plan)}

    def headless(service: str, port_name: str, port: int, **more: bool) -> Object:
        ports = [{"name": port_name, "port": port, "targetPort": port_name}]
        spec = {"clusterIP": "None", "selector": new_pods, "ports": ports, **more}
        return new_object(plan, "v1", "Service", service, own) | {"spec": spec}

    services = [headless(name, PORT_NAME, plan.kubernetes.port)]
    if plan.kubernetes.gate:
        services.append(headless(f"{name}-gate", GATE_PORT_NAME, GATE_PORT, publishNotReadyAddresses=True))
    settings = {file: text for file, text in bundle.data.items() if file != PROMPTS_FILE}
    job = _job(plan, bundle, [name, *shared], [each["metadata"]["name"] for each in services], own)
    return [_config_map(plan, name, stamp, settings), *services, job]


def _job(plan: Plan, bundle: ProbeBundle, config_maps: list[str], services: list[str], own: dict[str, str]) -> Object:
    """It has no time to live: Flux would create a Job that expired again, and so load-test production."""
    site = plan.kubernetes
    wait = site.fewest_replicas * replacement_seconds(plan)
    pod = smoke_spec(plan, bundle, config_maps, plan.name, _arguments(plan, wait))
    annotations = {}
    for (variable, annotation), service in zip(SERVICE_ANNOTATIONS.items(), services, strict=False):
        annotations[annotation] = service
        source = {"fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
        pod["containers"][0]["env"].append({"name": variable, "valueFrom": source})
    most = site.keda.max if site.keda else None if site.autoscale else site.replicas
    job = new_object(plan, "batch/v1", "Job", config_maps[0], own)
    job["metadata"]["annotations"] = _GITOPS
    metadata = {"labels": apart_from_servers(plan, labels(plan, own)), "annotations": annotations}
    job["spec"] = {
        "backoffLimit": 0,
        # A drain or a preemption during the long wait is no verdict, and gets another pod.
        "podFailurePolicy": IGNORE_DISRUPTIONS,
        **({"activeDeadlineSeconds": wait + most * measuring_seconds(plan)} if most else {}),
        "template": {"metadata": metadata, "spec": pod},
    }
    return job


def _arguments(plan: Plan, wait: int) -> list[str]:
    site = plan.kubernetes
    return [
        *("--url", f"{plan.pod.scheme}://$(SMOKE_SERVICE):{site.port}"),
        *(("--gates", f"http://$(GATE_SERVICE):{GATE_PORT}") if site.gate else ()),
        *("--replicas", str(site.fewest_replicas)),
        *(["--autoscaled"] if site.autoscale else ()),
        *("--wait", str(wait), "--print-result"),
    ]
