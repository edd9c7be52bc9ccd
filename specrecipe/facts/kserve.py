"""What KServe 0.20 does with an LLMInferenceService on one node. Both render and import depend on it."""

API_VERSION, KIND = "serving.kserve.io/v1alpha2", "LLMInferenceService"
MAIN_CONTAINER = "main"
SERVING_PORT = 8000
DEPLOYMENT_SUFFIX = "-kserve"

PRESET_SHARED_MEMORY = "dshm"
PRESET_VOLUMES = (PRESET_SHARED_MEMORY, "home", "model-cache", "tmp-dir", "tls-certs")
PRESET_EMPTY_FOLDERS = ("/home", "/models", "/tmp")
PRESET_VARIABLES = ("HOME", "HF_HUB_CACHE", "VLLM_LOGGING_LEVEL")
# This replaces the preset's /models as the hub cache. It is the default of huggingface_hub.
HUB_CACHE_VARIABLE, HUB_CACHE = "HF_HUB_CACHE", "$(HF_HOME)/hub"

# KServe evaluates the object's JSON as a Go template, so a template string cannot use double quotes.
BRACES, ESCAPED_BRACES = "{{", "{{`{{`}}"
# KServe's routes identify a model by this prefix followed by its served name.
PUBLISHED_PREFIX = "publishers/{{ .ObjectMeta.Namespace }}/models/"


def pod_selector(name: str) -> dict[str, str]:
    """The labels by which KServe's own Service and pool find the serving pods."""
    return {
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/part-of": "llminferenceservice",
        "kserve.io/component": "workload",
    }
