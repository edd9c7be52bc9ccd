"""The layout of the KV cache, which every attention backend of a server must share."""

from collections.abc import Iterator

from specrecipe.base.methods import NONE
from specrecipe.facts.attention import AttentionLayer, Backend
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.lint.backends import Backends, Stack, backends_of
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.rules.attention import AITER_FLASH, DEFAULT
from specrecipe.lint.subject import Subject

LAYOUT, SHUFFLE = "VLLM_KV_CACHE_LAYOUT", "VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT"
OLD_LAYOUT_NAMES = {"NHD": "LBNHC", "HND": "LBHNC"}
EXTENSIBLE = "enable-extensible-kv-cache"
# KV connectors that can turn the extensible cache off.
MAY_FIX_THE_CACHE = ("Nixl", "Mooncake", "MoRIIO", "UMBP", "LMCacheMP", "Multi")


@rule(
    "cache-layout",
    "error",
    "The attention backends cannot use the same KV cache layout.",
    source="resolve_kv_cache_layout in vllm/v1/attention/backends/utils.py; rocm_aiter_fa.py; vllm-project/vllm#54180",
    by_release=True,
)
def cache_layout(subject: Subject) -> Iterator[Fault]:
    """The target and the drafter share one KV cache, so their backends must support a common layout. If
    `VLLM_KV_CACHE_LAYOUT` is set, it must name such a layout. ROCM_AITER_FA can read the shuffled layout only one token
    at a time, so the server starts and then fails on the first step that verifies a draft.
    """
    backends = backends_of(subject)
    chosen = [(stack, layer, backend) for stack in backends.stacks for layer, backend in backends.chosen(stack)]
    yield from _layout_conflicts(chosen, backends, subject)
    if subject.method is NONE or not subject.variable_on(SHUFFLE):
        return
    served = [stack for stack, _, backend in chosen if backend.name == AITER_FLASH]
    # An unknown model may have attention of its own, which ignores the pin.
    unknown = [one for one in backends.stacks if one.checkpoint is None and one.pin and one.pin.name == AITER_FLASH]
    for stack in (served or unknown)[:1]:
        yield Fault(
            subject.variable_route(SHUFFLE),
            f"{AITER_FLASH}, which serves {stack.name}, cannot verify drafts in the shuffled cache layout.",
            f"Remove {SHUFFLE}.",
            None if served else "warning",
        )


def _layout_conflicts(
    chosen: list[tuple[Stack, AttentionLayer, Backend]], backends: Backends, subject: Subject
) -> Iterator[Fault]:
    shared: set[str] = set()
    narrowest = ""
    for stack, layer, backend in chosen:
        layouts = set(backend.layouts_for(layer))
        if shared and layouts and shared.isdisjoint(layouts):
            yield Fault(
                (stack.pin and stack.pin.route) or stack.route,
                f"{backend.name}, which serves {stack.name}, shares no cache layout with {narrowest}.",
                "Use the same backend and cache type for both, or replace one of them with TRITON_ATTN, which works "
                "with any other backend.",
            )
            return
        if layouts and (not shared or not shared <= layouts):
            shared, narrowest = (shared or layouts) & layouts, backend.name
    written = subject.env.get(LAYOUT, "")
    is_a_layout = LAYOUT in subject.release.variables and written in subject.release.variables[LAYOUT].choices
    layout = OLD_LAYOUT_NAMES.get(written, written)
    if is_a_layout and shared and layout not in shared:
        remedy = f"Remove {LAYOUT}, or set it to {' or '.join(sorted(shared))}."
        yield Fault(subject.variable_route(LAYOUT), f"{narrowest} cannot read a cache laid out as {written}.", remedy)
    elif is_a_layout and set(layout[:2]) != {"L", "B"} and (cause := _needs_whole_pages(backends, subject)):
        message = f"The layout {written} does not keep each page contiguous, which {cause} requires."
        yield Fault(subject.variable_route(LAYOUT), message, f"Remove {LAYOUT}.")


def _needs_whole_pages(backends: Backends, subject: Subject) -> str | None:
    """Name the feature, if any, that needs a layout whose first two dimensions are the layer and the block."""
    shapes, splits_keys = set(), set()
    for stack in backends.stacks:
        if stack.checkpoint and stack.layers:
            shapes |= _page_shapes(stack.checkpoint, subject.hardware.tensor_parallel)
            # ROCM_ATTN alone keeps keys and values as two heads.
            splits_keys |= {backend.name == DEFAULT for _, backend in backends.chosen(stack)}
    if len(shapes) > 1 or len(splits_keys) > 1:
        return "a cache with pages of several shapes"
    args = subject.args
    connector = str(args.mapping("kv-transfer-config").get("kv_connector") or "")
    is_extensible = EXTENSIBLE in subject.release.flags and args.switch(EXTENSIBLE) is not False
    is_sized = "kv-cache-memory-bytes" in args or "num-gpu-blocks-override" in args
    return connector if is_extensible and not is_sized and not connector.startswith(MAY_FIX_THE_CACHE) else None


def _page_shapes(model: Checkpoint, gpus: int) -> set[tuple[int, int]]:
    """Each page shape, as the KV heads on one GPU and the head size. A linear-attention state counts as (0, 0)."""
    shapes = {(0, 0)} if model.linear_layers else set()
    if model.uses_mla:
        return shapes | ({(1, model.mla_width)} if model.mla_width else set())
    for heads, size in (
        (model.kv_heads, model.head_dim),
        (model.global_kv_heads or model.kv_heads, model.global_head_dim or model.head_dim),
    ):
        if heads and size:
            shapes.add((max(heads // gpus, 1), size))
    return shapes
