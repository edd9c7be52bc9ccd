"""The pod that runs vLLM. Deployment, LeaderWorkerSet and scratch server all use this one."""

from specrecipe.facts.releases import version_number
from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import CACHE_PATH, HOME_PATH, SHARED_MEMORY_PATH
from specrecipe.render.kubernetes.container import Mount, claim_mounts, image, literal, mount, pod_of, variables
from specrecipe.render.kubernetes.metadata import (
    PORT,
    PORT_NAME,
    REVISION_LABEL,
    SERVER_CONTAINER,
    Object,
    digest,
    labels,
    selector,
)
from specrecipe.render.kubernetes.placement import gpu_requirements, node_affinity, site_placement
from specrecipe.render.kubernetes.security import container_security, pod_security

_DRAIN_FLAG = "shutdown-timeout"
LEADER_ADDRESS, WORKER_INDEX = "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX"
_DRAINS_SINCE = (0, 18, 0)
_DRAIN_SECONDS = 120
_DEREGISTER_SECONDS = 5
_EXIT_SECONDS = 30
_PROBE_SECONDS = 10
_STALL_SECONDS = 300


def server_template(plan: Plan, *, worker: bool = False) -> Object:
    own = selector(plan.name, "server") | {REVISION_LABEL: revision(plan)}
    return {"metadata": {"labels": labels(plan, own)}, "spec": server_spec(plan, worker=worker)}


def revision(plan: Plan) -> str:
    """Changes exactly when the pods are replaced. No two recipes share one, since kustomize takes it for a name."""
    return digest([plan.name, server_spec(plan), plan.recipe.kubernetes.labels])


def server_spec(plan: Plan, *, worker: bool = False, node: str | None = None) -> Object:
    secrets = plan.recipe.kubernetes.secrets
    until_drained = _DEREGISTER_SECONDS + drain_seconds(plan)
    # A leader must leave the Service before it turns requests away; a worker must outlive its leader's last request.
    pause = until_drained if worker else _DEREGISTER_SECONDS
    container = {
        "name": SERVER_CONTAINER,
        "image": image(plan),
        "command": list(plan.argv[:2]),
        "args": [*map(literal, plan.argv[2:]), *_launch_arguments(plan, worker)],
        "env": variables(_environment(plan), {"HF_TOKEN": secrets.hub_token, "VLLM_API_KEY": secrets.api_key}),
        "resources": _resources(plan),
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
    return pod_of(plan, container, _mounts(plan), fields)


def drain_seconds(plan: Plan) -> int:
    """How long vLLM lets running requests finish."""
    if not _can_drain(plan):
        return 0
    chosen = str(plan.recipe.vllm.args.get(_DRAIN_FLAG, _DRAIN_SECONDS)).strip().replace("_", "")
    return int(chosen) if chosen.isdecimal() else 0


def _can_drain(plan: Plan) -> bool:
    return version_number(plan.recipe.vllm.version) >= _DRAINS_SINCE


def scheme(plan: Plan) -> str:
    return "https" if "ssl-certfile" in plan.recipe.vllm.args else "http"


def _launch_arguments(plan: Plan, worker: bool) -> list[str]:
    words = ["--headless"] if worker else ["--host", "0.0.0.0", "--port", str(PORT)]
    if plan.recipe.hardware.nodes > 1:
        words += ["--node-rank", f"$({WORKER_INDEX})", "--master-addr", f"$({LEADER_ADDRESS})"]
    if _can_drain(plan) and _DRAIN_FLAG not in plan.recipe.vllm.args:
        words += [f"--{_DRAIN_FLAG}", str(_DRAIN_SECONDS)]
    return words


def _environment(plan: Plan) -> dict[str, str]:
    site = plan.recipe.kubernetes
    values = {
        "HF_HOME": f"{CACHE_PATH}/huggingface",
        "VLLM_CACHE_ROOT": f"{CACHE_PATH}/vllm",
        "TRITON_CACHE_DIR": f"{CACHE_PATH}/triton",
        "VLLM_ENGINE_READY_TIMEOUT_S": str(site.startup_timeout),
    }
    if site.security.profile == "restricted":
        # The image knows no such user, and Python's lookup of one fails without these.
        values |= {"HOME": HOME_PATH, "USER": "vllm"}
    if site.offline:
        values |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    return values | dict(plan.env)


def _resources(plan: Plan) -> Object:
    site, gpus = plan.recipe.kubernetes, plan.gpus_per_node
    limits = {"memory": site.resources.memory} if site.resources.memory else {}
    if gpus:
        limits[site.placement.gpu_resource] = str(gpus)
    requests = {"cpu": site.resources.cpu or str(2 + gpus), "memory": f"{8 + 8 * gpus}Gi"} | limits
    return {"requests": requests, "limits": limits} if limits else {"requests": requests}


def _http_fields(plan: Plan) -> Object:
    def probe(patience_seconds: int) -> Object:
        return {
            "httpGet": {"path": "/health", "port": PORT_NAME, "scheme": scheme(plan).upper()},
            "periodSeconds": _PROBE_SECONDS,
            "timeoutSeconds": _PROBE_SECONDS,
            "failureThreshold": -(-patience_seconds // _PROBE_SECONDS),
        }

    return {
        "ports": [{"name": PORT_NAME, "containerPort": PORT}],
        # The first probe comes at once, so it takes one more to wait the whole time.
        "startupProbe": probe(plan.recipe.kubernetes.startup_timeout + _PROBE_SECONDS),
        "readinessProbe": probe(3 * _PROBE_SECONDS),
        # Kernels that compile on first use can stall a healthy server for over a minute.
        "livenessProbe": probe(_STALL_SECONDS),
    }


def _mounts(plan: Plan) -> list[Mount]:
    site = plan.recipe.kubernetes
    cache: Object = {"persistentVolumeClaim": {"claimName": site.cache.claim}} if site.cache.claim else {"emptyDir": {}}
    memory = {"emptyDir": {"medium": "Memory", "sizeLimit": site.resources.shared_memory}}
    mounts = [mount("shared-memory", SHARED_MEMORY_PATH, memory), mount("cache", CACHE_PATH, cache)]
    if site.security.profile == "restricted":
        mounts.append(mount("home", HOME_PATH, {"emptyDir": {}}))
    return mounts + claim_mounts(plan)
