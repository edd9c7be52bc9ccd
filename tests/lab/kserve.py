"""A stand-in for KServe's controller on one node. kubectl does the strategic merge and runs the Go template.

The preset is written from what KServe's own sets, as far as that bears on the pod.
"""

import json

from specrecipe.yaml_text import yaml_text

_HEALTH = {"httpGet": {"path": "/health", "port": 8000, "scheme": "HTTP"}}
_FOLDERS = {"home": "/home", "tmp-dir": "/tmp", "dshm": "/dev/shm", "model-cache": "/models"}
_EMPTY = {name: {} for name in _FOLDERS} | {"dshm": {"medium": "Memory", "sizeLimit": "1Gi"}}
_VARIABLES = {"HOME": "/home", "VLLM_LOGGING_LEVEL": "INFO", "HF_HUB_CACHE": "/models"}
CERTIFICATES = "self-signed-certs"
PRESET = {
    "terminationGracePeriodSeconds": 60,
    "containers": [
        {
            "name": "main",
            "image": "example.com/cuda:1",
            "command": ["/bin/bash", "-c", 'eval "exec vllm serve /mnt/models $@"', "--"],
            "ports": [{"containerPort": 8000, "protocol": "TCP"}],
            "env": [{"name": name, "value": value} for name, value in _VARIABLES.items()],
            "securityContext": {
                "runAsNonRoot": True,
                "readOnlyRootFilesystem": True,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "lifecycle": {"preStop": {"exec": {"command": ["/bin/sleep", "15"]}}},
            "startupProbe": _HEALTH | {"periodSeconds": 10, "failureThreshold": 60},
            "readinessProbe": _HEALTH | {"periodSeconds": 1, "timeoutSeconds": 1, "failureThreshold": 2},
            "livenessProbe": _HEALTH | {"periodSeconds": 10, "timeoutSeconds": 10, "failureThreshold": 3},
            "volumeMounts": [
                *({"name": name, "mountPath": path} for name, path in _FOLDERS.items()),
                {"name": "tls-certs", "mountPath": "/var/run/kserve/tls", "readOnly": True},
            ],
        }
    ],
    "volumes": [
        *({"name": name, "emptyDir": source} for name, source in _EMPTY.items()),
        {"name": "tls-certs", "secret": {"secretName": CERTIFICATES}},
    ],
}


def pod_of(plane, service, namespace):
    """The pod that KServe would make of an LLMInferenceService."""
    name, spec = service["metadata"]["name"], service["spec"]
    labels = {
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/part-of": "llminferenceservice",
        "app.kubernetes.io/component": "llminferenceservice-workload",
        "kserve.io/component": "workload",
        "llm-d.ai/role": "both",
    }
    metadata = {"name": name, "labels": labels | spec.get("labels", {}), "annotations": spec.get("annotations", {})}
    preset = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": PRESET}
    patch = ["patch", "--local", "-f", "-", "-p"]
    merged = plane.kubectl(*patch, json.dumps({"spec": spec["template"]}), "-o", "json", stdin=json.dumps(preset))
    values = json.dumps(preset | {"ObjectMeta": {"Namespace": namespace}})
    template = f"go-template={json.dumps(json.loads(merged.stdout), separators=(',', ':'))}"
    return json.loads(plane.kubectl(*patch, "{}", "--type=merge", "-o", template, stdin=values).stdout)


def apply_as_kserve(plane, namespace, objects):
    """Applies the objects, with KServe's Deployment for the first. As in 0.20, it selects by all its pods' labels."""
    service, *others = objects
    pod = pod_of(plane, service, namespace)
    name, labels = pod["metadata"].pop("name"), pod["metadata"]["labels"]
    template = {"metadata": pod["metadata"], "spec": pod["spec"]}
    spec = {"replicas": service["spec"]["replicas"], "selector": {"matchLabels": labels}, "template": template}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"{name}-kserve"}, "spec": spec}
    certificates = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": CERTIFICATES}}
    plane.kubectl("-n", namespace, "apply", "-f", "-", stdin=yaml_text([certificates, *others, deployment]))
