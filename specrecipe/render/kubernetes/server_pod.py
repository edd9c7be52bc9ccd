"""The pod that runs vLLM. Deployment, LeaderWorkerSet and scratch server all use this one."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import CACHE_PATH, HOME_PATH, REVISION_LABEL, SHARED_MEMORY_PATH
from specrecipe.render.kubernetes.container import Mount, claim_mounts, literal, mount, pod_spec, variables
from specrecipe.render.kubernetes.metadata import (
    PORT,
    PORT_NAME,
    SERVER_CONTAINER,
    Object,
    digest,
    labels,
    present,
    selector,
)
from specrecipe.render.kubernetes.placement import gpu_requirements, node_affinity, site_placement
from specrecipe.render.kubernetes.security import container_security, pod_security

LEADER_ADDRESS, WORKER_INDEX = "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX"
_DEREGISTER_SECONDS = 5
_EXIT_SECONDS = 30
_PROBE_SECONDS = 10
_STALL_SECONDS = 300


def server_template(plan: Plan, *, worker: bool = False) -> Object:
    own = selector(plan.name, "server") | {REVISION_LABEL: revision(plan)}
    return {"metadata": {"labels": labels(plan, own)}, "spec": server_spec(plan, worker=worker)}


def revision(plan: Plan) -> str:
    """Changes exactly when the pods are replaced. No two recipes share one, since kustomize takes it for a name."""
    return digest([plan.name, server_spec(plan), plan.kubernetes.labels])


def server_spec(plan: Plan, *, worker: bool = False, node: str | None = None) -> Object:
    secrets = plan.kubernetes.secrets
    until_drained = _DEREGISTER_SECONDS + plan.pod.drain_seconds
    # A leader must leave the Service before it turns requests away; a worker must outlive its leader's last request.
    pause = until_drained if worker else _DEREGISTER_SECONDS
    container = {
        "name": SERVER_CONTAINER,
        "image": plan.pod.image,
        "command": list(plan.argv[:2]),
        "args": [*map(literal, plan.argv[2:]), *_launch_arguments(plan, worker)],
        "env": variables(plan.pod.env, {"HF_TOKEN": secrets.hub_token, "VLLM_API_KEY": secrets.api_key}),
        "resources": present({"requests": plan.pod.requests, "limits": plan.pod.limits}),
        **({} if worker else _http_fields(plan)),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(pause)]}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(plan, uses_gpus=True),
    }
    fields = {
        "terminationGracePeriodSeconds": until_drained + _EXIT_SECONDS,
        **pod_security(plan, uses_gpus=True),
        **site_placement(plan),
        "affinity": node_affinity(gpu_requirements(plan), node),
    }
    return pod_spec(plan, container, _mounts(plan), fields)


def _launch_arguments(plan: Plan, worker: bool) -> list[str]:
    words = ["--headless"] if worker else ["--host", "0.0.0.0", "--port", str(PORT)]
    if plan.hardware.nodes > 1:
        words += ["--node-rank", f"$({WORKER_INDEX})", "--master-addr", f"$({LEADER_ADDRESS})"]
    return [*words, *plan.pod.drain_words]


def _http_fields(plan: Plan) -> Object:
    def probe(patience_seconds: int) -> Object:
        return {
            "httpGet": {"path": "/health", "port": PORT_NAME, "scheme": plan.pod.scheme.upper()},
            "periodSeconds": _PROBE_SECONDS,
            "timeoutSeconds": _PROBE_SECONDS,
            "failureThreshold": -(-patience_seconds // _PROBE_SECONDS),
        }

    return {
        "ports": [{"name": PORT_NAME, "containerPort": PORT}],
        # The first probe comes at once, so it takes one more to wait the whole time.
        "startupProbe": probe(plan.kubernetes.startup_timeout + _PROBE_SECONDS),
        "readinessProbe": probe(3 * _PROBE_SECONDS),
        # Kernels that compile on first use can stall a healthy server for over a minute.
        "livenessProbe": probe(_STALL_SECONDS),
    }


def _mounts(plan: Plan) -> list[Mount]:
    site = plan.kubernetes
    cache: Object = {"persistentVolumeClaim": {"claimName": site.cache.claim}} if site.cache.claim else {"emptyDir": {}}
    memory = {"emptyDir": {"medium": "Memory", "sizeLimit": site.resources.shared_memory}}
    mounts = [mount("shared-memory", SHARED_MEMORY_PATH, memory), mount("cache", CACHE_PATH, cache)]
    if site.security.profile == "restricted":
        mounts.append(mount("home", HOME_PATH, {"emptyDir": {}}))
    return mounts + claim_mounts(plan)
