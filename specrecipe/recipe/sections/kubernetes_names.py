"""The names, paths and ports that the manifests use, and that a recipe must therefore leave alone."""

GPU_RESOURCE = "amd.com/gpu"
CACHE_PATH = "/cache"
SHARED_MEMORY_PATH = "/dev/shm"
HOME_PATH = "/home/vllm"
PROBE_PATH = "/opt/smoke"
REVISION_LABEL = "specrecipe/revision"
OWN_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component")
OWN_PREFIX = "specrecipe/"
SERVER_CONTAINER, GATE_CONTAINER, SMOKE_CONTAINER = "vllm", "gate", "smoke"
PORT_NAME = "http"
GATE_PORT = 8099
GATE_VOLUMES = ("gate-code", "gate-state", "gate-annotations")
