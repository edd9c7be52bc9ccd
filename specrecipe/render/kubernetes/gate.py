"""The container that keeps a server's pod unready until it has passed. docs/how-to/use-the-gate.md describes it."""

from specrecipe.base.gate_protocol import (
    OVERRIDE_ANNOTATION,
    POD_NAME_FILE,
    PROMPTS_VARIABLE,
    READY_PATH,
    SETTINGS_VARIABLE,
)
from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import GATE_CONTAINER, GATE_PORT, GATE_VOLUMES, PROBE_PATH
from specrecipe.render.gate_bundle import gate_bundle
from specrecipe.render.kubernetes.container import DEREGISTER_SECONDS, mount, pause_before_stop, variables
from specrecipe.render.kubernetes.metadata import Object, present
from specrecipe.render.kubernetes.probe_container import PACKAGE, code_mount, code_name, mounts_holding, probe_container

GATE_PORT_NAME = "gate"
_STATE, _ANNOTATIONS = f"{PROBE_PATH}/state", f"{PROBE_PATH}/annotations"


def gate_additions(plan: Plan, server: Object) -> Object:
    """The container and volumes to add to `server`, the patched spec of the pod."""
    settings, prompts, _ = gate_bundle(plan)
    arguments = [
        *("--url", f"{plan.pod.scheme}://127.0.0.1:{plan.kubernetes.port}"),
        *("--host", "0.0.0.0", "--port", str(GATE_PORT)),
        *("--state", _STATE, "--override", f"{_ANNOTATIONS}/gate"),
    ]
    fields = {"gate": f"metadata.annotations['{OVERRIDE_ANNOTATION}']", POD_NAME_FILE: "metadata.name"}
    # Without the default apiVersion, kubectl would find the Deployment changed at every apply.
    files = [{"path": path, "fieldRef": {"apiVersion": "v1", "fieldPath": field}} for path, field in fields.items()]
    code, state, annotations = GATE_VOLUMES
    own = [
        code_mount(code, [code_name(plan)]),
        mount(state, _STATE, {"emptyDir": {}}),
        mount(annotations, _ANNOTATIONS, {"downwardAPI": {"items": files}}, readOnly=True),
    ]
    borrowed = mounts_holding(server, filter(None, [settings.workload]))
    container = probe_container(plan, server, GATE_CONTAINER, f"{PACKAGE}.gate", arguments)
    texts = {SETTINGS_VARIABLE: settings.model_dump_json(indent=1, exclude_defaults=True), PROMPTS_VARIABLE: prompts}
    container["env"] += variables(present(texts), {})
    container |= {
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "ports": [{"name": GATE_PORT_NAME, "containerPort": GATE_PORT}],
        # A busy node may starve this container for a while, which says nothing of the server.
        "readinessProbe": {
            "httpGet": {"path": READY_PATH, "port": GATE_PORT_NAME},
            "periodSeconds": 5,
            "timeoutSeconds": 5,
            "failureThreshold": 12,
        },
        "lifecycle": pause_before_stop(DEREGISTER_SECONDS),
        "volumeMounts": [each for _, each in (*own, *borrowed)],
    }
    return {"containers": [present(container)], "volumes": [volume for volume, _ in own]}
