"""What a server's pod runs and asks for, on whatever platform it is rendered."""

from collections.abc import Mapping
from typing import NamedTuple

from specrecipe.facts.features import Feature
from specrecipe.facts.flags import Arguments
from specrecipe.plan.runtime import Runtime
from specrecipe.recipe.patches import DELETE, DIRECTIVE
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.sections.kubernetes_names import (
    AITER_FOLDER_VARIABLE,
    AITER_VARIABLES,
    CACHE_VARIABLES,
    OFFLINE_VARIABLES,
    SERVER_CONTAINER,
    USER_VARIABLES,
)
from specrecipe.recipe.sections.kubernetes_patches import containers_in

DRAIN_FLAG = "shutdown-timeout"
HEALTH_PATH = "/health"
SCHEDULE_AND_PULL_SECONDS = 1200
_DRAIN_SECONDS = 120
# Each flag with PyTorch's default timeout, in seconds.
_RENDEZVOUS_FLAGS = {"distributed-timeout-seconds": 600, "cpu-distributed-timeout-seconds": 1800}


class Pod(NamedTuple):
    image: str  # on the site's mirror, if it has one
    requests: dict[str, str]
    limits: dict[str, str]
    env: dict[str, str]
    scheme: str
    drain_seconds: int  # how long vLLM lets running requests finish
    more_words: tuple[str, ...]  # extra arguments that the command needs only in a pod
    health_path: str  # for readiness and liveness
    patched_env: dict[str, str | None]  # what pod_patch gives vLLM; None where only the cluster knows the value
    copies_aiter: bool  # whether the image's kernels are copied to a folder where the server's user can build more


def pod_of(site: Kubernetes, runtime: Runtime, args: Arguments, env: dict[str, str], gpus: int, nodes: int) -> Pod:
    limits = {"memory": site.resources.memory} if site.resources.memory else {}
    if gpus:
        limits[site.placement.gpu_resource] = str(gpus)
    drains, is_stated = runtime.has(Feature.DRAINS), DRAIN_FLAG in args
    seconds = args.count(DRAIN_FLAG) or 0 if is_stated else _DRAIN_SECONDS
    flags = {DRAIN_FLAG: seconds} if drains and not is_stated else {}
    flags |= _time_to_meet(site, runtime, args) if nodes > 1 else {}
    patched_env = _patched_env(site)
    is_own = AITER_FOLDER_VARIABLE in env or AITER_FOLDER_VARIABLE in patched_env
    copies_aiter = gpus > 0 and site.security.profile == "restricted" and not is_own
    return Pod(
        image=_mirrored(runtime.image.reference, (site.image_mirror or "").rstrip("/")),
        requests={"cpu": site.resources.cpu or str(2 + gpus), "memory": f"{8 + 8 * gpus}Gi"} | limits,
        limits=limits,
        env=_environment(site, copies_aiter) | env,
        scheme="https" if "ssl-certfile" in args else "http",
        drain_seconds=seconds if drains else 0,
        more_words=tuple(word for flag, value in flags.items() for word in (f"--{flag}", str(value))),
        health_path=_health_path(runtime, args, env | patched_env),
        patched_env=patched_env,
        copies_aiter=copies_aiter,
    )


def _time_to_meet(site: Kubernetes, runtime: Runtime, args: Arguments) -> dict[str, int]:
    """The first rank waits for the last, whose node may still be pulling the image or downloading the model."""
    return {
        flag: max(default, site.startup_timeout + SCHEDULE_AND_PULL_SECONDS)
        for flag, default in _RENDEZVOUS_FLAGS.items()
        if flag in runtime.release.flags and flag not in args and runtime.release.version == runtime.version
    }


def _health_path(runtime: Runtime, args: Arguments, env: Mapping[str, str | None]) -> str:
    """/health fails only if the engine has died. /health_generate also fails if it has stalled or is asleep."""
    may_sleep = args.switch("enable-sleep-mode") or env.get("VLLM_SERVER_DEV_MODE", "0") != "0"
    sees_stalls = runtime.has(Feature.REPORTS_STALLS) and runtime.image.is_official and not may_sleep
    return "/health_generate" if sees_stalls else HEALTH_PATH


def _patched_env(site: Kubernetes) -> dict[str, str | None]:
    return {
        each["name"]: None if each.get("valueFrom") else each.get("value") or ""
        for _, container in containers_in(site.pod_patch, SERVER_CONTAINER)
        for each in container.get("env") or ()
        if each.get(DIRECTIVE) != DELETE
    }


def _mirrored(image: str, mirror: str) -> str:
    if not mirror or image.startswith(f"{mirror}/"):
        return image
    first, slash, rest = image.partition("/")
    names_a_registry = slash and ("." in first or ":" in first or first == "localhost")
    return f"{mirror}/{rest if names_a_registry else image}"


def _environment(site: Kubernetes, copies_aiter: bool) -> dict[str, str]:
    return {
        **CACHE_VARIABLES,
        "VLLM_ENGINE_READY_TIMEOUT_S": str(site.startup_timeout),
        **(USER_VARIABLES if site.security.profile == "restricted" else {}),
        **(AITER_VARIABLES if copies_aiter else {}),
        **(OFFLINE_VARIABLES if site.offline else {}),
    }
