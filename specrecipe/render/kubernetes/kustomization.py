"""The file that makes the folder a kustomize base. Its name has no suffix, so `kubectl apply -f` skips it."""

import json
from collections.abc import Iterable

from specrecipe.render.kubernetes import leader_worker_set, route, scaled_object
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.smoke_job import SERVICE_ANNOTATIONS

FILE_NAME = "Kustomization"
NAMES_FILE = "KustomizeNames"
_HASH_SUFFIX = "/metadata/annotations/internal.config.kubernetes.io~1needsHashSuffix"


def listing(resources: Iterable[str]) -> Object:
    return {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": list(resources)}


def kustomization(files: Iterable[str]) -> Object:
    # Kustomize hashes marked objects after every overlay, so a Job that an overlay changes is a new Job.
    rename_job = json.dumps([{"op": "add", "path": _HASH_SUFFIX, "value": "enabled"}])
    return {
        **listing(files),
        "configurations": [NAMES_FILE],
        "patches": [{"target": {"kind": "Job"}, "patch": rename_job}],
    }


def name_references() -> Object:
    """Tell kustomize about the name references that it does not know, so that an overlay's prefix updates them."""
    scaled = {"kind": scaled_object.KIND, "path": "spec/scaleTargetRef/name"}
    code = "spec/leaderWorkerTemplate/leaderTemplate/spec/volumes/projected/sources/configMap/name"
    annotations = (name.replace("/", r"\/") for name in SERVICE_ANNOTATIONS.values())
    users = {
        "Service": [
            {"kind": route.KIND, "path": "spec/rules/backendRefs/name"},
            *({"kind": "Job", "path": f"spec/template/metadata/annotations/{name}"} for name in annotations),
        ],
        "ConfigMap": [{"kind": leader_worker_set.KIND, "path": code}],
        "Deployment": [scaled],
        leader_worker_set.KIND: [scaled],
    }
    return {"nameReference": [{"kind": kind, "fieldSpecs": fields} for kind, fields in users.items()]}
