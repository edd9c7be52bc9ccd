"""Add up the weights and the cache of one full-length request, as vLLM does before it starts."""

from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.base.methods import DSPARK, MTP
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.plan.memory.blocks import block_bytes
from specrecipe.plan.memory.cache import attention_bytes, state_bytes
from specrecipe.plan.memory.serving import Serving

# The bound leaves out activations, graphs and padding, so a layout fits only with room for them.
COMFORTABLE_SHARE = 0.9

_NARROWEST_SHARE = 4 / 16  # what is left of 16-bit weights in a 4-bit copy


class Part(NamedTuple):
    name: str
    size: int | None  # bytes on each GPU; None where it could not be counted
    basis: str
    is_cache: bool = False


class MemoryNeed(NamedTuple):
    serving: Serving
    target_weights: Part
    target_cache: Part
    others: tuple[Part, ...]

    @property
    def parts(self) -> list[Part]:
        """Weights first."""
        return sorted((self.target_weights, self.target_cache, *self.others), key=lambda part: part.is_cache)

    @property
    def weights(self) -> int:
        return sum(part.size or 0 for part in self.parts if not part.is_cache)

    @property
    def cache(self) -> int:
        """What one full-length request takes."""
        return sum(part.size or 0 for part in self.parts if part.is_cache)

    @property
    def state_blocks(self) -> int:
        """What the cache of a linear-attention model must hold before its graphs are captured."""
        return self.serving.blocks_at_start and self.serving.blocks_at_start * block_bytes(self.serving)

    @property
    def blocks_outgrow_a_request(self) -> bool:
        return self.state_blocks > self.cache

    @property
    def least_cache(self) -> int:
        return max(self.cache, self.state_blocks)

    @property
    def weights_counted(self) -> bool:
        return self.target_weights.size is not None

    @property
    def uncounted_of_target(self) -> list[Part]:
        """The large parts that are missing from the bound."""
        parts = [self.target_weights, self.target_cache] if self.serving.context else [self.target_weights]
        return [part for part in parts if part.size is None]

    @property
    def needed(self) -> int:
        return self.weights + max(self.least_cache, self.serving.cache_budget or 0)

    @property
    def usable(self) -> int | None:
        """None on a CPU. vLLM ignores the utilization when it is given the cache's size."""
        serving = self.serving
        if serving.gpu_bytes is None or serving.cache_budget:
            return serving.gpu_bytes
        return int(serving.gpu_bytes * serving.utilization)

    @property
    def fits(self) -> bool:
        return self.usable is None or self.needed <= self.usable * COMFORTABLE_SHARE

    @property
    def cannot_fit(self) -> bool:
        """True only if the model does not fit, whatever the unknown values turn out to be."""
        if self.usable is None or self.serving.unmodelled:
            return False
        target = self.serving.target
        precision_unknown = target.weight_format is None and (target.borrowed_from or not target.complete)
        doubt = (self.target_weights.size or 0) * (1 - _NARROWEST_SHARE) if precision_unknown else 0
        return self.needed - doubt > self.usable

    @property
    def overflows_cache_budget(self) -> bool:
        budget = self.serving.cache_budget
        return budget is not None and self.least_cache > budget and not self.serving.unmodelled

    @property
    def most_requests(self) -> int | None:
        """An upper bound on the full-length requests that one engine holds at once."""
        room = self.serving.cache_budget or (self.usable and self.usable - self.weights)
        return max(0, room // self.cache) if room and self.cache and self.serving.context else None

    def breakdown(self) -> str:
        budget, by_blocks = self.serving.cache_budget, self.blocks_outgrow_a_request
        sizes = [(part.name, part.size) for part in self.parts if not (part.is_cache and (budget or by_blocks))]
        if budget:
            sizes.append(("kv-cache-memory-bytes", budget))
        elif by_blocks:
            sizes.append((f"a cache block for each of {self.serving.blocks_at_start:,} requests", self.state_blocks))
        return ", ".join(f"{name} {gibibytes(size)}" for name, size in sizes if size)


def estimate(serving: Serving) -> MemoryNeed:
    others = (*_drafter_weights(serving), *_drafter_cache(serving), *_linear_states(serving))
    return MemoryNeed(serving, _target_weights(serving), _target_cache(serving), others)


def gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


def _target_weights(serving: Serving) -> Part:
    target, layout = serving.target, serving.layout
    size, basis = _weights(target, serving, left_out=(target.encoder_bytes or 0) + (target.mtp_bytes or 0))
    if size and serving.online_bits and not (target.quantization or target.weight_format):
        size, basis = size * serving.online_bits // serving.activation_bits, f"{basis}, at {serving.online_bits} bits"
    shards = layout.tensor_parallel * layout.pipeline_parallel
    if target.experts:  # vLLM spreads experts over the other ranks too
        shards *= layout.data_parallel * serving.prefill_shards
    return Part("target weights", size and size // shards, basis)


def _drafter_weights(serving: Serving) -> Iterator[Part]:
    drafter, target, layout = serving.drafter, serving.target, serving.layout
    shards = layout.tensor_parallel * layout.pipeline_parallel
    if drafter:
        shareable = (drafter.embedding_bytes or 0) if drafter.drafter_format else 0
        size, basis = _weights(drafter, serving, left_out=shareable)
        yield Part("drafter weights", size and size // shards, basis)
    elif serving.has_drafter:
        yield Part("drafter weights", None, "nothing is known of the drafter")
    elif serving.method is MTP or (serving.method is DSPARK and target.built_in_dspark):
        shards *= layout.data_parallel * serving.prefill_shards if target.experts else 1
        size = target.mtp_bytes // shards if target.mtp_bytes else None
        yield Part("drafter weights", size, "the target's MTP tensors" if size else "its MTP tensors were not read")


def _weights(model: Checkpoint, serving: Serving, left_out: int) -> tuple[int | None, str]:
    # Without the tensor headers, a total size does not show how much of it vLLM never loads.
    if model.weight_bytes and model.embedding_bytes is not None:
        size, basis = model.weight_bytes - left_out, "safetensors headers"
        stored_bits = 32 if model.dtype in ("float32", None) else 16
    elif model.counted_bytes:
        size, basis, stored_bits = model.counted_bytes, "counted from the config", 16
    else:
        return None, "its config is not enough to count them"
    quantized = model.quantization or model.weight_format
    return (size if quantized else size * serving.activation_bits // stored_bits), basis


def _target_cache(serving: Serving) -> Part:
    context = serving.context or 1
    window = (serving.target.sliding_window or 1) - 1 + serving.in_flight_tokens
    size = _attention(serving, serving.target, serving.cache_bits, min(window, context))
    if size is None:
        return Part("KV cache", None, "no formula for this model's layers", is_cache=True)
    if serving.context is None:
        return Part("KV cache", None, "the context length is not fixed, or not known", is_cache=True)
    return Part("KV cache", size, f"one request of {context:,} tokens", is_cache=True)


def _drafter_cache(serving: Serving) -> Iterator[Part]:
    drafter, target = serving.drafter, serving.target
    if not serving.has_drafter and serving.method is MTP and target.sliding_layers == 0:
        drafter = target._replace(layers=1, full_layers=1, kv_shared_layers=None)
    if drafter is None or drafter.is_assistant or serving.context is None:
        return
    size = _attention(serving, drafter, serving.drafter_cache_bits, min(drafter.sliding_window or 1, serving.context))
    basis = "no formula for the drafter's layers" if size is None else "the same request"
    yield Part("drafter KV cache", size, basis, is_cache=True)


def _attention(serving: Serving, model: Checkpoint, bits: int, sliding_tokens: int) -> int | None:
    full_tokens = (serving.context or 1) // (serving.decode_shards * serving.prefill_shards)
    size = attention_bytes(model, serving.layout.tensor_parallel, bits, full_tokens, sliding_tokens)
    return size and size // serving.layout.pipeline_parallel


def _linear_states(serving: Serving) -> Iterator[Part]:
    if not serving.target.linear_layers:
        return

    def state(drafts: int) -> int:
        layout = serving.layout
        size = state_bytes(serving.target, layout.tensor_parallel, serving.conv_bits, serving.state_bits, drafts)
        return size // layout.pipeline_parallel

    resting = serving.resting_states * state(0)
    yield Part("linear-attention states", resting, f"{serving.resting_states} for each request", is_cache=True)
    drafts = serving.proposal_length
    if drafts and not serving.replays_states:
        extra = (serving.resting_states + drafts) * state(drafts) - resting
        yield Part("states for speculation", extra, f"{drafts} more for each request, however short", is_cache=True)
