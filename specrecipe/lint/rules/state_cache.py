"""Flags that conflict with the cache of a model with linear-attention layers."""

from collections.abc import Iterator

from specrecipe.facts.features import Feature
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject
from specrecipe.plan.context import SEQUENCES, TOKENS
from specrecipe.plan.memory import Serving, block_tokens, serving_of

CACHING, THRESHOLD, BLOCKS = "enable-prefix-caching", "long-prefill-token-threshold", "num-gpu-blocks-override"
UNCACHED = f"or pass --no-{CACHING}."


@rule(
    "state-cache",
    "error",
    "A flag does not suit the cache of a linear-attention model.",
    source="validate_block_size in vllm/config/vllm.py; MambaModelConfig in vllm/model_executor/models/config.py",
    by_release=True,
)
def state_cache(subject: Subject) -> Iterator[Fault]:
    """For these models, vLLM enlarges each cache block until it can hold the state of one layer. A block then has a
    thousand tokens or more, and twice as many with an 8-bit cache. With prefix caching, prompts are split at block
    boundaries. So before 0.27 a whole block must fit in one step, and before 0.35 chunked prefill must be on. Graph
    capture also needs one block for each of the `max-num-seqs` requests.
    """
    args = subject.args
    if not (subject.target and subject.target.linear_layers and (serving := serving_of(subject.plan))):
        return
    if (blocks := args.count(BLOCKS)) and blocks < serving.blocks_at_start:
        message = f"Graph capture needs a cache block for each of {serving.blocks_at_start:,} requests, not {blocks:,}."
        yield Fault(subject.flag_route(BLOCKS), message, f"Raise --{BLOCKS}, or set --{SEQUENCES} to {blocks} or less.")
    if not _caches_prefixes(subject):
        return
    if args.switch("enable-chunked-prefill") is False and not subject.has(Feature.CACHES_STATES_UNCHUNKED):
        message = f"{subject.vllm} caches the prefixes of a linear-attention model only with chunked prefill."
        yield Fault(subject.flag_route("enable-chunked-prefill"), message, f"Remove the flag, {UNCACHED}")
    if args.switch("disable-chunked-mm-input"):
        message = "To cache the prefixes of a linear-attention model, vLLM must be able to split a prompt anywhere."
        yield Fault(subject.flag_route("disable-chunked-mm-input"), message, f"Remove the flag, {UNCACHED}")
    if not subject.has(Feature.SPLITS_STATE_BLOCKS):
        yield from _short_steps(serving, subject)


def _caches_prefixes(subject: Subject) -> bool:
    asked = subject.args.switch(CACHING)
    return subject.has(Feature.CACHES_HYBRID_PREFIXES) if asked is None else asked


def _short_steps(serving: Serving, subject: Subject) -> Iterator[Fault]:
    # The memory estimate assumes the fewest cache bits possible, but a lower bound on the block needs the most.
    is_fp8 = (subject.args.text("kv-cache-dtype") or "").startswith("fp8")
    widest = serving._replace(cache_bits=8 if is_fp8 else serving.activation_bits)
    block, budget = block_tokens(widest, subject.args.count("block-size")) or 0, subject.plan.budget
    limits = {TOKENS: budget.tokens if budget else subject.args.count(TOKENS), THRESHOLD: subject.args.count(THRESHOLD)}
    enough = 1 << block.bit_length()  # a backend may round the block up
    for flag, tokens in limits.items():
        if tokens and tokens < block:
            yield Fault(
                subject.flag_route(flag if flag in subject.args else CACHING),
                f"A cache block of this model holds at least {block:,} tokens, and {subject.vllm} cannot cache "
                f"prefixes in steps of {tokens:,}.",
                f"Set --{flag} to {enough}, or use vLLM {Feature.SPLITS_STATE_BLOCKS.first_release} or later.",
            )
