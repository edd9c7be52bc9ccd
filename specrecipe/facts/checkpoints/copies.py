"""Facts for a published copy of a model whose shapes ship with specrecipe."""

from functools import cache

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.quantization import Quantization
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.facts.pairings import copies_of
from specrecipe.facts.vllm_recipes import family_of

_UNQUANTIZED = "bf16"


@cache
def published_copy(model: str) -> Checkpoint | None:
    """The original's shapes, at the precision that vLLM's recipes give for the copy."""
    family, original = family_of(model), next(filter(None, map(shipped, copies_of(model))), None)
    if not (family and original and model in family.checkpoints):
        return None
    precision = family.checkpoints[model]
    quantization = Quantization() if precision == _UNQUANTIZED else Quantization("unknown", precision)
    return original.lent_to(model)._replace(
        quantization=quantization.method,
        weight_format=quantization.weight_format,
        # The copy may ask for an 8-bit cache, and the memory estimate must stay a lower bound.
        kv_cache_bits=8 if quantization.method else None,
        counted_bytes=_recounted(original, quantization.bits),
    )


def _recounted(original: Checkpoint, bits: int | None) -> int | None:
    """Rescale `counted_bytes`, which counts the embeddings at 16 bits and the rest at the checkpoint's precision."""
    own_bits = Quantization(original.quantization, original.weight_format).bits
    if not (original.counted_bytes and own_bits and bits):
        return None
    embeddings = (original.vocab_size or 0) * (original.hidden_size or 0) * 2
    return (original.counted_bytes - embeddings) * bits // own_bits + embeddings
