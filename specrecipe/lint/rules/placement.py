"""Rules that check a recipe's node selector against the GPU that it names."""

import re
from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import POD_SPEC, Subject
from specrecipe.recipe.gpus import GIB, GPUS, Gpu
from specrecipe.recipe.source import Route, value_at

SELECTOR = ("kubernetes", "placement", "node_selector")
_GPU_LABEL = re.compile(r"(?:beta\.)?amd\.com/gpu\.(device-id|product-name|vram|cu-count)(?:\.(.+))?")
_DISCOVERED = "feature.node.kubernetes.io/amd-gpu-"
_PRODUCT = re.compile(r"MI(\d{3}[AX]?)", re.IGNORECASE)


@rule(
    "selector-against-gpu",
    "error",
    "The node selector asks for a different GPU from the one that the recipe names.",
    source="AMD's node labeller and GPU operator",
)
def selector_against_gpu(subject: Subject) -> Iterator[Fault]:
    """The pod also requires a node with the device ids of `hardware.gpu`, so no node can match and the pod stays
    pending. With `match_device_id` off this is a warning: the pod runs, but on a GPU that lint has not checked.
    """
    site, gpu = subject.plan.kubernetes, subject.gpu
    if gpu is None:
        return
    patched = value_at(site.pod_patch, ("spec", "nodeSelector")) or {}
    labels: dict[str, tuple[Route, object]] = {
        key: ((*route, key), value)
        for route, selector in ((SELECTOR, site.placement.node_selector), ((*POD_SPEC, "nodeSelector"), patched))
        for key, value in selector.items()
    }
    is_pinned = site.placement.match_device_id and not value_at(site.pod_patch, ("spec", "affinity", "nodeAffinity"))
    for key, (route, value) in labels.items():
        if value is not None and _rules_out(gpu, key, str(value)):
            outcome = "no node can match" if is_pinned else "the pod will run on another GPU"
            message = f"No {gpu.name} node has the label {key}={value}, so {outcome}."
            yield Fault(
                route, message, "Remove the label, or correct `hardware.gpu`.", None if is_pinned else "warning"
            )


def _rules_out(gpu: Gpu, key: str, value: str) -> bool:
    if key.startswith(_DISCOVERED):
        return value == "true" and _names_another(gpu, key)
    if not (label := _GPU_LABEL.fullmatch(key)):
        return False
    # Some labels put the value at the end of the key, and hold a count of such devices.
    kind, value = label[1], label[2] or value
    if kind == "device-id":
        return value not in gpu.device_ids
    if kind == "product-name":
        return _names_another(gpu, value)
    # A partitioned GPU reports a smaller figure, so only the full figure of another GPU is a contradiction.
    return value != _figure(gpu, kind) and value in (_figure(other, kind) for other in GPUS.values())


def _names_another(gpu: Gpu, text: str) -> bool:
    """Drivers write MI325X as MI325 too."""
    product = _PRODUCT.search(text)
    return bool(product and not gpu.name.startswith(product[0].upper()))


def _figure(gpu: Gpu, kind: str) -> str:
    return f"{gpu.memory_bytes // GIB}G" if kind == "vram" else str(gpu.compute_units)
