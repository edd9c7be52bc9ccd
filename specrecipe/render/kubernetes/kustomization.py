"""The file that makes the folder a kustomize base. Under this name, `kubectl apply -f` passes over it."""

import json
from collections.abc import Iterable

from specrecipe.render.kubernetes.metadata import Object

FILE_NAME = "Kustomization"
_HASH_SUFFIX = "/metadata/annotations/internal.config.kubernetes.io~1needsHashSuffix"


def kustomization(files: Iterable[str]) -> Object:
    # Kustomize hashes marked objects after every overlay, so a Job that an overlay changes is a new Job.
    rename_job = json.dumps([{"op": "add", "path": _HASH_SUFFIX, "value": "enabled"}])
    return {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(files),
        "patches": [{"target": {"kind": "Job"}, "patch": rename_job}],
    }
