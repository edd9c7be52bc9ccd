"""Where KServe gets a model from."""

import re

from specrecipe.recipe.source import Scalar
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.manifests.nodes import mappings, new_mapping, set_items
from specrecipe.sources.platforms.workload import placed

MODEL_FOLDER = "/mnt/models"
_ON_THE_HUB = re.compile(r"hf://([^:]+)(?::(.+))?")
_ON_A_CLAIM = re.compile(r"pvc://([^/]+)/?(.*)")


def take_model(invocation: Invocation, uri: object) -> None:
    """KServe always puts the model in the same folder, so use the storage URI to find out which model it is."""
    if not isinstance(uri, Scalar) or not (workload := invocation.workload):
        return
    named = (
        at for at, word in enumerate(invocation.words) if word.removeprefix("--model=").rstrip("/") == MODEL_FOLDER
    )
    if (at := next(named, None)) is None:
        return
    if on_the_hub := _ON_THE_HUB.fullmatch(uri):
        flag = "--model=" if invocation.words[at].startswith("--") else ""
        revision = ["--revision", on_the_hub[2]] if on_the_hub[2] else []
        invocation.words[at : at + 1] = placed(uri.place, flag + on_the_hub[1], *revision)
        invocation.notes.append("vLLM will fetch the model itself, instead of KServe's storage initializer.")
    elif on_a_claim := _ON_A_CLAIM.fullmatch(uri):
        pod, container = workload.template["spec"], workload.container
        volume = new_mapping(uri.place, name="model", persistentVolumeClaim=new_mapping(claimName=on_a_claim[1]))
        mount = new_mapping(uri.place, name="model", mountPath=MODEL_FOLDER, readOnly="true")
        mount |= {"subPath": on_a_claim[2].strip("/")} if on_a_claim[2] else {}
        set_items(pod, "volumes", [*mappings(pod, "volumes"), volume])
        set_items(container, "volumeMounts", [*mappings(container, "volumeMounts"), mount])
    else:
        invocation.notes.append(
            f"KServe put the model in {MODEL_FOLDER}. Mount the model there with kubernetes.volumes."
        )
