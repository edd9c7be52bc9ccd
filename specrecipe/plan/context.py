"""How long a request may be, and how many tokens and requests a step may hold."""

from typing import NamedTuple

from specrecipe.base.methods import DRAFT_MODEL, EAGLE, EAGLE3
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.facts.flags import Arguments
from specrecipe.facts.releases import Release
from specrecipe.plan.runtime import Runtime
from specrecipe.plan.speculator import Speculator

TOKENS, SEQUENCES = "max-num-batched-tokens", "max-num-seqs"
_ROPE_THAT_STRETCHES = ("default", "linear", "llama3", "ntk", "proportional")
_YARN_ROPE = ("yarn", "deepseek_yarn", "deepseek_llama_scaling")


class Context(NamedTuple):
    asked: int | None  # the length in the recipe, or else in the target's config
    drafter_limit: int | None
    served: int | None  # None where vLLM shortens it to fit, or nothing is known


class Budget(NamedTuple):
    tokens: int
    sequences: int


def context_of(
    written: int | str | None, target: Checkpoint | None, speculator: Speculator, args: Arguments, runtime: Runtime
) -> Context:
    stated = written if isinstance(written, int) else None
    asked = served = stated or (target.context_length if target else None)
    if written is None and target and target.rope_type == "longrope":
        served = target.rope_original_positions
    limit = None if shares_rope_override(args, runtime) else _drafter_limit(speculator, runtime)
    if served and limit and runtime.has(Feature.DRAFTER_CUTS_CONTEXT):
        served = min(served, limit)
    return Context(asked, limit, None if written == "auto" else served)


def overrides_rope(args: Arguments) -> bool:
    return "rope" in str(args.mapping("hf-overrides"))


def shares_rope_override(args: Arguments, runtime: Runtime) -> bool:
    """The target takes the older key `rope_scaling` too, but vLLM does not hand that one to the drafter."""
    is_older_key = "rope_scaling" in str(args.mapping("hf-overrides"))
    return overrides_rope(args) and not is_older_key and runtime.has(Feature.SHARES_ROPE_OVERRIDES)


def _drafter_limit(speculator: Speculator, runtime: Runtime) -> int | None:
    drafter = speculator.drafter.facts if speculator.drafter else None
    if drafter is None:
        return None
    if speculator.method is not DRAFT_MODEL:
        stretching = Feature.STRETCHES_EAGLE if speculator.method in (EAGLE, EAGLE3) else Feature.STRETCHES_ANY_DRAFTER
        if runtime.has(stretching) and drafter.rope_type in (None, *_ROPE_THAT_STRETCHES):
            return None
        if drafter.rope_type in _YARN_ROPE and drafter.rope_factor and drafter.rope_original_positions:
            return int(drafter.rope_original_positions * drafter.rope_factor)
    return speculator.option_integer("max_model_len") or drafter.context_length


def budget_of(args: Arguments, release: Release, context: int | None, *, on_gpu: bool) -> Budget | None:
    """The limits of one step, with vLLM's defaults filled in. None if the defaults are unknown, as on a CPU."""
    tokens, sequences = args.count(TOKENS), args.count(SEQUENCES)
    if not on_gpu and not (tokens and sequences):
        return None
    scale = 2 if args.text("performance-mode") == "throughput" else 1
    most_sequences = sequences or release.default_sequences * scale
    if tokens is None:
        tokens = release.default_batched_tokens * scale
        if args.switch("enable-chunked-prefill") is False:
            if context is None:
                return None
            tokens = max(tokens, context)
        tokens = min(tokens, most_sequences * (context or tokens))
    return Budget(tokens, sequences or min(most_sequences, tokens))
