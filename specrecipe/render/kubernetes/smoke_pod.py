"""The pod that runs the probe from ConfigMaps, in the serving image and without a GPU."""

from pathlib import PurePosixPath

from specrecipe.base import defaults
from specrecipe.plan import Plan
from specrecipe.plan.smoke import smoke_settings
from specrecipe.recipe.sections.kubernetes import PROBE_PATH
from specrecipe.render.kubernetes.container import claim_mounts, mount, pod_spec, variables
from specrecipe.render.kubernetes.metadata import SMOKE_CONTAINER, Object, selector
from specrecipe.render.kubernetes.placement import beside, gpu_requirements, node_affinity, site_placement
from specrecipe.render.kubernetes.security import container_security, pod_security
from specrecipe.render.probe_bundle import ProbeBundle

_PACKAGE = "specrecipe_probe"
_SETUP_SECONDS = 1800
_SECONDS_PER_TOKEN = {"gpu": 0.2, "cpu": 5}


def smoke_spec(plan: Plan, bundle: ProbeBundle, config_map: str, instance: str, arguments: list[str]) -> Object:
    site = plan.kubernetes
    container = {
        "name": SMOKE_CONTAINER,
        "image": plan.pod.image,
        "command": ["python3", "-m", _PACKAGE],
        "args": arguments,
        "workingDir": PROBE_PATH,
        "env": variables({"PYTHONUNBUFFERED": "1"}, {"VLLM_API_KEY": site.secrets.api_key}),
        # No CPU limit: a throttled client would understate the server's throughput.
        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(plan, uses_gpus=False),
    }
    sources = [{"configMap": {"name": config_map + suffix}} for suffix in bundle.config_maps]
    mounts = [mount("probe", f"{PROBE_PATH}/{_PACKAGE}", {"projected": {"sources": sources}}, readOnly=True)]
    mounts += [
        (volume, where)
        for volume, where in claim_mounts(plan, may_write=False)
        if any(PurePosixPath(path).is_relative_to(where["mountPath"]) for path in bundle.pod_paths)
    ]
    fields = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        **pod_security(plan, uses_gpus=False),
        **site_placement(plan),
        # The image is tens of gigabytes, and at a first deploy there may be no server yet to stay beside.
        "affinity": node_affinity(gpu_requirements(plan)) | beside(selector(instance, "server")),
    }
    return pod_spec(plan, container, mounts, fields)


def measuring_seconds(plan: Plan) -> int:
    """A generous bound on testing one server, which grows with the load. The probe ends a stall long before."""
    settings = smoke_settings(plan)
    load = settings.load
    waves = sum(-(-load.requests_at(level) // level) for level in load.concurrency)
    # The pace is slow enough to cover the usual number of rounds.
    pace = _SECONDS_PER_TOKEN["gpu" if plan.gpus_per_node else "cpu"] * max(
        1, settings.max_rounds / defaults.MAX_ROUNDS
    )
    return _SETUP_SECONDS + int(waves * load.max_tokens * pace)
