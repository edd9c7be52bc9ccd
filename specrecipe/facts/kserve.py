"""What KServe 0.20 does with an LLMInferenceService on one node, which render must allow for and import must know."""

API_VERSION, KIND = "serving.kserve.io/v1alpha2", "LLMInferenceService"
MAIN_CONTAINER = "main"
SERVING_PORT = 8000
DEPLOYMENT_SUFFIX = "-kserve"

PRESET_SHARED_MEMORY = "dshm"
PRESET_VOLUMES = (PRESET_SHARED_MEMORY, "home", "model-cache", "tmp-dir", "tls-certs")
PRESET_EMPTY_FOLDERS = ("/home", "/models", "/tmp")
PRESET_VARIABLES = ("HOME", "HF_HUB_CACHE", "VLLM_LOGGING_LEVEL")
# What takes the place of the preset's /models. It is huggingface_hub's own default.
HUB_CACHE_VARIABLE, HUB_CACHE = "HF_HUB_CACHE", "$(HF_HOME)/hub"

# The object is evaluated as a Go template, in the form of JSON. So a string there cannot be in double quotes.
BRACES, ESCAPED_BRACES = "{{", "{{`{{`}}"
# KServe's routes know a model by its served name with this before it.
PUBLISHED_PREFIX = "publishers/{{ .ObjectMeta.Namespace }}/models/"


def pod_selector(name: str) -> dict[str, str]:
    """The labels by which KServe's own Service and pool find the serving pods."""
    return {
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/part-of": "llminferenceservice",
        "kserve.io/component": "workload",
    }
