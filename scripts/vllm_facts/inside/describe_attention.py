"""Runs in vLLM's environment: write what its attention backends serve on the pretended GPU to the file named.

Each fact is an answer of the platform's own selection, asked about one layer that differs in one or two ways.
"""

import contextlib
import itertools
import json
import os
import re
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import attention_in_models
import image_packages
from preparation import prepare

KINDS: dict[str, dict[str, Any]] = {
    "plain": {"use_mla": False, "use_sparse": False},
    "mla": {"use_mla": True, "use_sparse": False},
    "sparse": {"use_mla": True, "use_sparse": True},
}
NEEDS = {
    "sinks": "has_sink",
    "images": "use_mm_prefix",
    "window": "has_sliding_window",
    "non_causal": "use_non_causal",
    "batch_invariance": "use_batch_invariant",
    "connector": "use_kv_connector",
    "prefill_split": "use_pcp",
    "decode_split": "use_dcp",
    "adaptive": "use_adaptive_verification",
}
SWITCHES = tuple(f"VLLM_ROCM_USE_AITER{ending}" for ending in ("", "_MHA", "_MLA", "_UNIFIED_ATTENTION"))
USUAL_HEADS = (128, 576, 256, 512, 64)
SIZES = range(1, 1025)
# The selection lets some of these through, and their first step fails: their kernels are not built for ROCm.
OTHER_PLATFORMS = re.compile(r"FLASH(_ATTN|INFER|MLA)|CUTLASS|TOKENSPEED|HPC_|B12X|CPU_|AMX_|XPU_")


def describe() -> dict[str, Any]:
    from vllm import envs
    from vllm.platforms import current_platform
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    return {
        "backends": {name: backend(member) for name, member in AttentionBackendEnum.__members__.items()},
        "choices": {kind: choices(kind) for kind in KINDS},
        "switches": {name: bool(getattr(envs, name)) for name in SWITCHES},
        "cache_types": cache_types(),
        "packed_cache_types": list(filter(overrides_a_pin, cache_types())),
        "encoder_backends": sorted(member.name for member in current_platform.get_supported_vit_attn_backends()),
        **attention_in_models.describe(),
    }


def cache_types() -> list[str]:
    from vllm.config import cache

    return sorted(getattr(cache, "KV_CACHE_DTYPES", None) or typing.get_args(cache.CacheDType))


def overrides_a_pin(cache_type: str) -> bool:
    """A packed cache leaves some layers at the model's type, so vLLM lets each layer fall back from the pin."""
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    pinned, config = AttentionBackendEnum.TRITON_ATTN, mock.Mock(**{"cache_config.cache_dtype": cache_type})
    with mock.patch("vllm.config.vllm._current_vllm_config", config):
        return selected(pinned, {"head_size": 128, "kv_cache_dtype": cache_type}) not in (None, pinned.get_path())


def accepts(member: Any, layer: dict[str, Any]) -> bool:
    return bool(selected(member, layer) == member.get_path())


def selected(member: Any, layer: dict[str, Any]) -> str | None:
    import torch
    from vllm.platforms import current_platform
    from vllm.v1.attention.selector import AttentionSelectorConfig

    asked = AttentionSelectorConfig(**{"dtype": torch.bfloat16, "block_size": None} | layer)
    try:
        return str(current_platform.get_attn_backend_cls(member, asked))
    except ValueError:
        return None


def backend(member: Any) -> dict[str, Any]:
    """Empty for a backend that cannot be asked here."""
    if OTHER_PLATFORMS.match(member.name):
        return {"runs": False}
    try:
        implementation = member.get_class()
        kind, layer = next(served_layers(member), (None, {}))
    except Exception as error:
        print(f"{member.name} could not be asked: {error!r}", file=sys.stderr)
        return {}
    if kind is None:
        return {} if implementation.is_sparse() else {"runs": False}  # Some sparse ones belong to one model.
    heads = [size for size in SIZES if accepts(member, layer | {"head_size": size})]
    pages = [size for size in SIZES if accepts(member, layer | {"block_size": size})]
    facts = {
        "kind": kind,
        **({"smallest_head": heads[0]} if heads == list(range(heads[0], SIZES.stop)) else {"head_sizes": heads}),
        "page_units": [size for size in pages if not any(size % unit == 0 for unit in pages if unit < size)],
        "cache_types": [name for name in cache_types() if accepts(member, layer | {"kv_cache_dtype": name})],
        "refuses": refused_needs(member, layer),
        **layouts(implementation),
    }
    with contextlib.suppress(Exception):
        facts |= graph_support(implementation.get_builder_cls())
    return facts


def served_layers(member: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, cache, head in itertools.product(KINDS, ("auto", *cache_types()), USUAL_HEADS):
        if accepts(member, layer := KINDS[kind] | {"kv_cache_dtype": cache, "head_size": head}):
            yield kind, layer


def refused_needs(member: Any, layer: dict[str, Any]) -> list[str]:
    """Each need that is refused, and each pair, joined by a plus, that is refused only together."""
    import torch
    from vllm.v1.attention.selector import AttentionSelectorConfig

    changes = {need: {field: True} for need, field in NEEDS.items() if field in AttentionSelectorConfig._fields}
    changes |= {name: {"dtype": getattr(torch, name)} for name in ("float16", "float32")}
    alone = [need for need, change in changes.items() if not accepts(member, layer | change)]
    pairs = itertools.combinations((need for need in changes if need not in alone), 2)
    return alone + [f"{a}+{b}" for a, b in pairs if not accepts(member, layer | changes[a] | changes[b])]


def layouts(implementation: Any) -> dict[str, list[str]]:
    def declared(connector: bool) -> list[str]:
        config = mock.Mock(**{"kv_transfer_config.is_kv_transfer_instance": connector})
        with mock.patch("vllm.config.vllm._current_vllm_config", config):
            return sorted(
                layout.name for layout in getattr(implementation, "supported_kv_cache_layouts", tuple)() or ()
            )

    found = {"layouts": declared(False), "connector_layouts": declared(True)}
    if found["layouts"] == found["connector_layouts"]:
        del found["connector_layouts"]
    return {key: names for key, names in found.items() if names}


def graph_support(builder: Any) -> dict[str, Any]:
    """What is decided at run time is left out."""
    from vllm.v1.attention.backend import AttentionMetadataBuilder

    def is_fixed(method: str) -> bool:
        return bool(getattr(builder, method).__func__ is getattr(AttentionMetadataBuilder, method).__func__)

    if not is_fixed("get_cudagraph_support"):
        return {}
    facts = {"full_graphs": builder._cudagraph_support.name.lower()}
    varying = "get_varlen_cudagraph_max_query_len"
    if facts["full_graphs"] != "always" and hasattr(builder, varying) and is_fixed(varying):
        facts["adaptive_verification"] = False
    return facts


def choices(kind: str) -> list[list[str]]:
    """The backends that vLLM tries, in order, each followed by the switches that it needs."""
    every = offered(kind, SWITCHES)
    rows = [[name, *(off for off in SWITCHES if name not in offered(kind, {*SWITCHES} - {off}))] for name in every]
    for count in range(len(SWITCHES)):
        for on in itertools.combinations(SWITCHES, count):
            assert offered(kind, on) == [name for name, *needed in rows if {*needed} <= {*on}], (kind, on)
    return rows


def offered(kind: str, on: typing.Collection[str]) -> list[str]:
    from vllm._aiter_ops import rocm_aiter_ops
    from vllm.platforms.rocm import _get_backend_priorities

    with mock.patch.dict(os.environ, {name: str(int(name in on)) for name in SWITCHES}):
        rocm_aiter_ops.refresh_env_variables()
        names = [member.name for member in _get_backend_priorities(**KINDS[kind])]
    rocm_aiter_ops.refresh_env_variables()
    return list(dict.fromkeys(names))


def main() -> None:
    image_packages.install()
    prepare()
    Path(sys.argv[1]).write_text(json.dumps(describe()))
    os._exit(0)  # Unloading torch takes seconds.


main()
