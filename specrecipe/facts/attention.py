"""What each release's attention backends serve on ROCm, and which one vLLM picks for a layer."""

import functools
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ATTENTION_FOLDER = Path(__file__).parent / "data" / "attention"
PLAIN, MLA, SPARSE = KINDS = ("plain", "mla", "sparse")
KIND, HEAD, CACHE, PAGE = "kind", "head", "cache", "page"


class AttentionLayer(NamedTuple):
    """What an attention layer needs from its backend. None means unknown or left to vLLM, and is never refused."""

    kinds: tuple[str, ...] = KINDS  # every kind that the layer may be
    head_size: int | None = None
    cache_type: str | None = None
    page_size: int | None = None
    needs: frozenset[str] = frozenset()  # named as in NEEDS of scripts/vllm_facts/inside/describe_attention.py


class Backend(NamedTuple):
    """An attention backend. One that could not be inspected without a GPU has no kind, and refuses nothing."""

    name: str
    runs: bool = True  # False where it has no kernels for this GPU
    kind: str | None = None
    head_sizes: tuple[int, ...] = ()  # empty if it supports every size from smallest_head up
    smallest_head: int = 0
    page_units: tuple[int, ...] = ()
    cache_types: tuple[str, ...] = ()
    refuses: tuple[str, ...] = ()  # unsupported needs; "a+b" is refused only when a layer needs both
    layouts: tuple[str, ...] = ()  # KV cache layouts; empty if it supports any
    connector_layouts: tuple[str, ...] = ()  # the layouts that remain when a KV connector is used
    full_graphs: str | None = None  # always, uniform_batch, uniform_single_token_decode or never
    adaptive_verification: bool | None = None

    def lacks(self, layer: AttentionLayer) -> Iterator[str]:
        """What this backend cannot give the layer: KIND, HEAD, CACHE, PAGE, or an entry of `refuses`."""
        if self.kind is None:
            return
        if self.kind not in layer.kinds:
            yield KIND
        head = layer.head_size
        if head and (head < self.smallest_head or (self.head_sizes and head not in self.head_sizes)):
            yield HEAD
        if layer.cache_type and layer.cache_type not in self.cache_types:
            yield CACHE
        if layer.page_size and all(layer.page_size % unit for unit in self.page_units):
            yield PAGE
        yield from (refused for refused in self.refuses if layer.needs.issuperset(refused.split("+")))

    def serves(self, layer: AttentionLayer) -> bool:
        return self.runs and not any(self.lacks(layer))

    def layouts_for(self, layer: AttentionLayer) -> tuple[str, ...]:
        return self.connector_layouts if self.connector_layouts and "connector" in layer.needs else self.layouts


class Attention:
    def __init__(self, facts: dict[str, Any], architecture: str) -> None:
        rows = facts["backends"]
        self.backends = {
            name: _backend(name, rows.get(f"{name} on {architecture}", row))
            for name, row in rows.items()
            if " on " not in name
        }
        self._choices: dict[str, list[list[str]]] = facts["choices"]
        self.switches: dict[str, bool] = facts["switches"]  # the variables that change the choices, with defaults
        self.cache_types = frozenset[str](facts["cache_types"])
        # These types keep some layers in the model's data type, so a layer may fall back from a pinned backend.
        self.packed_cache_types = frozenset[str](facts["packed_cache_types"])
        self.encoder_backends: list[str] = facts["encoder_backends"]
        self.mla_model_types = frozenset[str](facts["mla_model_types"])
        # Architectures that choose their own backend, that pin a default one, and that use the sparse indexer.
        self.own_attention = frozenset[str](facts["own_attention"])
        self.own_default = frozenset[str](facts["own_default"])
        self.shared_indexer = frozenset[str](facts["shared_indexer"])

    def offered(self, layer: AttentionLayer, switched_on: Collection[str]) -> list[Backend]:
        """The backends that vLLM tries, in order, when none is pinned."""
        rows = (row for kind in layer.kinds for row in self._choices[kind])
        return [self.backends[name] for name, *needed in rows if all(switch in switched_on for switch in needed)]


@functools.cache
def attention_of(version: str, architecture: str = "") -> Attention:
    """`version` must be one of `known_versions()`."""
    return Attention(json.loads((ATTENTION_FOLDER / f"{version}.json").read_bytes()), architecture)


def _backend(name: str, row: dict[str, Any]) -> Backend:
    fields: dict[str, Any] = {key: tuple(fact) if isinstance(fact, list) else fact for key, fact in row.items()}
    return Backend(name, **fields)
