"""The pod that runs the probe from ConfigMaps, in the serving image and without a GPU."""

from specrecipe.base import defaults
from specrecipe.plan import Plan
from specrecipe.plan.smoke import smoke_settings
from specrecipe.recipe.sections.kubernetes_names import SMOKE_CONTAINER
from specrecipe.render.kubernetes.container import pod_spec
from specrecipe.render.kubernetes.metadata import Object, selector_apart, server_selector
from specrecipe.render.kubernetes.placement import beside, gpu_requirements, node_affinity
from specrecipe.render.kubernetes.probe_container import PACKAGE, code_mount, mounts_holding, probe_container
from specrecipe.render.kubernetes.security import as_restricted_as, pod_security
from specrecipe.render.kubernetes.server_template import without_gate
from specrecipe.render.probe_bundle import ProbeBundle

# These fields are copied from the server, so that the pod can run the same image on the same nodes.
_AS_THE_SERVER = ("imagePullSecrets", "serviceAccountName", "serviceAccount", "nodeSelector", "tolerations")
_SETUP_SECONDS = 1800
_SECONDS_PER_TOKEN = {"gpu": 0.2, "cpu": 5}


def smoke_spec(plan: Plan, bundle: ProbeBundle, config_maps: list[str], instance: str, arguments: list[str]) -> Object:
    server = without_gate(plan)["spec"]
    container = probe_container(plan, server, SMOKE_CONTAINER, PACKAGE, arguments)
    # No CPU limit: a throttled client would understate the server's throughput.
    container["resources"] = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    mounts = [(_read_only(volume), where) for volume, where in mounts_holding(server, bundle.pod_paths)]
    servers = server_selector(plan) if instance == plan.name else selector_apart(plan, instance, "server")
    fields = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "securityContext": pod_security(plan, uses_gpus=False)["securityContext"] | as_restricted_as(server),
        **{key: server.get(key) for key in _AS_THE_SERVER},
        # Use a node that has or will need the image, which is tens of gigabytes. At a first deploy, no server may be
        # running yet.
        "affinity": node_affinity(gpu_requirements(plan)) | beside(servers),
    }
    return pod_spec(plan, container, [code_mount("probe", config_maps), *mounts], fields)


def _read_only(volume: Object) -> Object:
    claim = volume.get("persistentVolumeClaim")
    return volume | {"persistentVolumeClaim": claim | {"readOnly": True}} if claim else volume


def measuring_seconds(plan: Plan) -> int:
    """A generous timeout for testing one server, which grows with the load. The probe detects a stall much sooner."""
    settings = smoke_settings(plan)
    load = settings.load
    waves = sum(-(-load.requests_at(level) // level) for level in load.concurrency)
    # The pace is slow enough to cover the usual number of rounds.
    pace = _SECONDS_PER_TOKEN["gpu" if plan.gpus_per_node else "cpu"] * max(
        1, settings.max_rounds / defaults.MAX_ROUNDS
    )
    return _SETUP_SECONDS + int(waves * load.max_tokens * pace)
