"""The pod that runs vLLM. Deployment, LeaderWorkerSet and scratch server all use this one."""

from specrecipe.plan import Plan
from specrecipe.plan.pod import HEALTH_PATH
from specrecipe.recipe.sections.kubernetes_names import (
    AITER_COPIER,
    AITER_FOLDER,
    CACHE_PATH,
    CACHE_VOLUME,
    HOME_PATH,
    HOME_VOLUME,
    PORT_NAME,
    SERVER_CONTAINER,
    SHARED_MEMORY_PATH,
    SHARED_MEMORY_VOLUME,
)
from specrecipe.render.kubernetes.container import (
    DEREGISTER_SECONDS,
    Mount,
    claim_mounts,
    literal,
    mount,
    pause_before_stop,
    pod_spec,
    variables,
)
from specrecipe.render.kubernetes.metadata import (
    Object,
    present,
)
from specrecipe.render.kubernetes.placement import gpu_requirements, node_affinity, site_placement
from specrecipe.render.kubernetes.security import container_security, pod_security

LEADER_ADDRESS, WORKER_INDEX = "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX"
_EXIT_SECONDS = 30
_PROBE_SECONDS = 10
_COMPILE_SECONDS, _STALL_SECONDS = 120, 300
_COPY_AITER = """\
import importlib.util, os, shutil, sys
if aiter := importlib.util.find_spec("aiter"):
    kernels = os.path.join(aiter.submodule_search_locations[0], "jit")
    shutil.copytree(kernels, sys.argv[1], ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True)
"""


def server_spec(plan: Plan, *, worker: bool = False) -> Object:
    secrets = plan.kubernetes.secrets
    until_drained = DEREGISTER_SECONDS + plan.pod.drain_seconds
    # A leader must leave the Service before it turns requests away; a worker must outlive its leader's last request.
    pause = until_drained if worker else DEREGISTER_SECONDS
    container = {
        "name": SERVER_CONTAINER,
        "image": plan.pod.image,
        "command": list(plan.argv[:2]),
        "args": [*map(literal, plan.argv[2:]), *_launch_arguments(plan, worker)],
        "env": variables(plan.pod.env, {"HF_TOKEN": secrets.hub_token, "VLLM_API_KEY": secrets.api_key}),
        "resources": present({"requests": plan.pod.requests, "limits": plan.pod.limits}),
        **({} if worker else _http_fields(plan)),
        "lifecycle": pause_before_stop(pause),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(plan, uses_gpus=True),
    }
    fields = {
        "terminationGracePeriodSeconds": until_drained + _EXIT_SECONDS,
        **pod_security(plan, uses_gpus=True),
        **site_placement(plan),
        "affinity": node_affinity(gpu_requirements(plan)),
        "initContainers": [_aiter_copier(plan)] if plan.pod.copies_aiter else [],
    }
    return pod_spec(plan, container, _mounts(plan), fields)


def _aiter_copier(plan: Plan) -> Object:
    """Copy the image's prebuilt kernels to AITER's folder.

    AITER looks nowhere else once it is given a folder, and would spend an hour building them again.
    """
    return {
        "name": AITER_COPIER,
        "image": plan.pod.image,
        "command": ["python3", "-c", _COPY_AITER, AITER_FOLDER],
        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(plan, uses_gpus=False),
        "volumeMounts": [{"name": HOME_VOLUME, "mountPath": HOME_PATH}],
    }


def _launch_arguments(plan: Plan, worker: bool) -> list[str]:
    words = ["--headless"] if worker else ["--host", "0.0.0.0", "--port", str(plan.kubernetes.port)]
    if plan.hardware.nodes > 1:
        words += ["--node-rank", f"$({WORKER_INDEX})", "--master-addr", f"$({LEADER_ADDRESS})"]
    return [*words, *plan.pod.more_words]


def _http_fields(plan: Plan) -> Object:
    def probe(path: str, patience_seconds: int) -> Object:
        return {
            "httpGet": {"path": path, "port": PORT_NAME, "scheme": plan.pod.scheme.upper()},
            "periodSeconds": _PROBE_SECONDS,
            "timeoutSeconds": _PROBE_SECONDS,
            "failureThreshold": -(-patience_seconds // _PROBE_SECONDS),
        }

    health = plan.pod.health_path
    return {
        "ports": [{"name": PORT_NAME, "containerPort": plan.kubernetes.port}],
        # The first probe comes at once, so it takes one more to wait the whole time.
        "startupProbe": probe(HEALTH_PATH, plan.kubernetes.startup_timeout + _PROBE_SECONDS),
        # Kernels that compile on first use can stall a healthy engine for over a minute, on every replica at once.
        "readinessProbe": probe(health, 3 * _PROBE_SECONDS if health == HEALTH_PATH else _COMPILE_SECONDS),
        "livenessProbe": probe(health, _STALL_SECONDS),
    }


def _mounts(plan: Plan) -> list[Mount]:
    site = plan.kubernetes
    cache: Object = {"persistentVolumeClaim": {"claimName": site.cache.claim}} if site.cache.claim else {"emptyDir": {}}
    memory = {"emptyDir": {"medium": "Memory", "sizeLimit": site.resources.shared_memory}}
    mounts = [mount(SHARED_MEMORY_VOLUME, SHARED_MEMORY_PATH, memory), mount(CACHE_VOLUME, CACHE_PATH, cache)]
    if site.security.profile == "restricted":
        mounts.append(mount(HOME_VOLUME, HOME_PATH, {"emptyDir": {}}))
    return mounts + claim_mounts(plan)
