"""The names, paths and variables that render gives a pod, which a recipe must avoid and import must recognise."""

GPU_RESOURCE = "amd.com/gpu"
CACHE_PATH = "/cache"
SHARED_MEMORY_PATH = "/dev/shm"
HOME_PATH = "/home/vllm"
PROBE_PATH = "/opt/smoke"
REVISION_LABEL = "specrecipe/revision"
INSTANCE_LABEL = "app.kubernetes.io/instance"
OWN_LABELS = ("app.kubernetes.io/name", INSTANCE_LABEL, "app.kubernetes.io/component")
OWN_PREFIX = "specrecipe/"
SERVER_CONTAINER, GATE_CONTAINER, SMOKE_CONTAINER = "vllm", "gate", "smoke"
PORT_NAME = "http"
GATE_PORT = 8099
GATE_VOLUMES = ("gate-code", "gate-state", "gate-annotations")
SHARED_MEMORY_VOLUME, CACHE_VOLUME, HOME_VOLUME = "shared-memory", "cache", "home"
AITER_COPIER = "aiter-kernels"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
WORKER_INDEX_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"

AITER_FOLDER_VARIABLE, AITER_FOLDER = "AITER_JIT_DIR", f"{HOME_PATH}/aiter"
CACHE_VARIABLES = {
    "HF_HOME": f"{CACHE_PATH}/huggingface",
    "VLLM_CACHE_ROOT": f"{CACHE_PATH}/vllm",
    "TRITON_CACHE_DIR": f"{CACHE_PATH}/triton",
}
# The image has no account for the restricted profile's user, so Python's user lookup fails without these.
USER_VARIABLES = {"HOME": HOME_PATH, "USER": "vllm"}
# By default AITER and FlyDSL build kernels into AITER's package folder, which only root may write to.
AITER_VARIABLES = {AITER_FOLDER_VARIABLE: AITER_FOLDER, "FLYDSL_RUNTIME_CACHE_DIR": f"{AITER_FOLDER}/flydsl_cache"}
OFFLINE_VARIABLES = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
