"""What the gate's container and the smoke test's share: the probe's code, and what they borrow from the server."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import PROBE_PATH, SERVER_CONTAINER
from specrecipe.render.kubernetes.container import Mount, container_named, mount
from specrecipe.render.kubernetes.metadata import Object, derived_name, new_object, selector
from specrecipe.render.kubernetes.security import as_restricted_as, container_security
from specrecipe.render.probe_bundle import probe_sources

PACKAGE = "specrecipe_probe"
CODE_FILE = "probe-code.yaml"
_UNBUFFERED = {"name": "PYTHONUNBUFFERED", "value": "1"}


def code_name(plan: Plan) -> str:
    """Stable, so that new code restarts no server and an old pod can always be made again."""
    return derived_name(plan.name, "probe-code")


def code_config_map(plan: Plan) -> Object:
    own = selector(plan.name, "probe-code")
    return new_object(plan, "v1", "ConfigMap", code_name(plan), own) | {"data": probe_sources()}


def code_mount(volume: str, config_maps: Iterable[str]) -> Mount:
    sources = [{"configMap": {"name": name}} for name in config_maps]
    return mount(volume, f"{PROBE_PATH}/{PACKAGE}", {"projected": {"sources": sources}}, readOnly=True)


def probe_container(plan: Plan, server: Object, name: str, module: str, arguments: list[str]) -> Object:
    """`server` is the server's patched pod spec. The API key comes from wherever vLLM gets it."""
    vllm = container_named(server, SERVER_CONTAINER)
    env = vllm.get("env", [])
    api_key = [each for each in env if each["name"] == "VLLM_API_KEY"]
    refers_to_others = any("$(" in each.get("value", "") for each in api_key)
    if refers_to_others:
        api_key = env[: env.index(api_key[0]) + 1]
    return {
        "name": name,
        "image": plan.pod.image,
        "imagePullPolicy": vllm.get("imagePullPolicy"),
        "command": ["python3", "-m", module],
        "args": arguments,
        "workingDir": PROBE_PATH,
        "env": [_UNBUFFERED, *(each for each in api_key if each["name"] != _UNBUFFERED["name"])],
        "envFrom": vllm.get("envFrom") if refers_to_others or not api_key else None,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": as_restricted_as(vllm) | container_security(plan, uses_gpus=False),
    }


def mounts_holding(server: Object, paths: Iterable[str]) -> list[Mount]:
    """The server's mounts under which these files lie, for reading alone."""
    volumes = {volume["name"]: volume for volume in server.get("volumes", ())}
    wanted = [PurePosixPath(path) for path in paths]
    return [
        (volumes[each["name"]], each | {"readOnly": True})
        for each in container_named(server, SERVER_CONTAINER).get("volumeMounts", ())
        if each.get("name") in volumes and any(path.is_relative_to(each["mountPath"]) for path in wanted)
    ]
