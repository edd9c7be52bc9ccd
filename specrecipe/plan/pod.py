"""What a server's pod runs and asks for, on whatever platform it is rendered."""

from typing import NamedTuple

from specrecipe.facts.features import Feature
from specrecipe.facts.flags import Arguments
from specrecipe.plan.runtime import Runtime
from specrecipe.recipe.sections.kubernetes import CACHE_PATH, HOME_PATH, Kubernetes

DRAIN_FLAG = "shutdown-timeout"
_DRAIN_SECONDS = 120


class Pod(NamedTuple):
    image: str  # on the site's mirror, if it has one
    requests: dict[str, str]
    limits: dict[str, str]
    env: dict[str, str]
    scheme: str
    drain_seconds: int  # how long vLLM lets running requests finish
    drain_words: tuple[str, ...]  # what must be added to the command for that


def pod_of(site: Kubernetes, runtime: Runtime, args: Arguments, env: dict[str, str], gpus: int) -> Pod:
    limits = {"memory": site.resources.memory} if site.resources.memory else {}
    if gpus:
        limits[site.placement.gpu_resource] = str(gpus)
    drains, is_stated = runtime.has(Feature.DRAINS), DRAIN_FLAG in args
    seconds = args.count(DRAIN_FLAG) or 0 if is_stated else _DRAIN_SECONDS
    return Pod(
        image=_mirrored(runtime.image.reference, (site.image_mirror or "").rstrip("/")),
        requests={"cpu": site.resources.cpu or str(2 + gpus), "memory": f"{8 + 8 * gpus}Gi"} | limits,
        limits=limits,
        env=_environment(site) | env,
        scheme="https" if "ssl-certfile" in args else "http",
        drain_seconds=seconds if drains else 0,
        drain_words=(f"--{DRAIN_FLAG}", str(seconds)) if drains and not is_stated else (),
    )


def _mirrored(image: str, mirror: str) -> str:
    if not mirror or image.startswith(f"{mirror}/"):
        return image
    first, slash, rest = image.partition("/")
    names_a_registry = slash and ("." in first or ":" in first or first == "localhost")
    return f"{mirror}/{rest if names_a_registry else image}"


def _environment(site: Kubernetes) -> dict[str, str]:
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
    return values
