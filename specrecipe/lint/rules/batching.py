"""Whether a step's token budget has room for the requests and their drafts."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    DRAFT_MODEL,
    DSPARK,
    NONE,
)
from specrecipe.facts.features import Feature
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import LENGTH, Subject
from specrecipe.plan.context import SEQUENCES, TOKENS, Budget
from specrecipe.recipe.source import Route

SOURCE = "_set_max_num_scheduled_tokens in vllm/config/vllm.py; vllm/config/scheduler.py"


def _route(subject: Subject) -> Route:
    return next((subject.flag_route(flag) for flag in (TOKENS, SEQUENCES) if subject.args.count(flag)), LENGTH)


def _lookahead(subject: Subject) -> int:
    """How many token slots the drafter needs for one request in one step."""
    if not subject.method.loads_weights or subject.option_on("prefill_context_kv_only"):
        return 0
    if not subject.method.in_blocks:
        return subject.length
    head = subject.drafting_checkpoint
    from_anchor = head.sample_from_anchor if head else None
    return subject.length + (not (subject.method is DSPARK if from_anchor is None else from_anchor))


@rule("token-budget", "error", "vLLM refuses a token budget this small.", source=SOURCE, by_release=True)
def token_budget(subject: Subject) -> Iterator[Fault]:
    """The token budget of a step, `max-num-batched-tokens`, must hold one token for every request, and the drafts of
    one request. With LoRA it must hold the drafts of every request. Before 0.28 that was also true for block drafters.
    Without chunked prefill it must hold a whole context.
    """
    budget = subject.plan.budget
    if budget is None:
        return
    needed, reason = max(_needs(budget, subject))
    if budget.tokens < needed:
        message = f"The budget of {budget.tokens:,} tokens per step is less than the {needed:,} that {reason}."
        yield Fault(
            _route(subject),
            message,
            f"Set {TOKENS} to {needed} or more, or reduce the setting that needs so many tokens.",
        )
    active, threshold = subject.args.count("max-num-active-seqs"), subject.args.count("long-prefill-token-threshold")
    if active and active > budget.sequences:
        message = f"{active} active requests are more than {SEQUENCES}, {budget.sequences}."
        yield Fault(subject.flag_route("max-num-active-seqs"), message, f"Lower it, or raise {SEQUENCES}.")
    if threshold and subject.context and threshold > subject.context:
        message = f"The threshold of {threshold:,} is longer than the context, {subject.context:,}."
        yield Fault(subject.flag_route("long-prefill-token-threshold"), message, "Lower it.")


def _needs(budget: Budget, subject: Subject) -> Iterator[tuple[int, str]]:
    args, length, requests = subject.args, subject.length, f"{budget.sequences:,} requests ({SEQUENCES})"
    yield budget.sequences, f"{requests} need"
    if args.switch("enable-chunked-prefill") is False and subject.context:
        yield subject.context, "one context needs without chunked prefill"
    if subject.method is NONE:
        return
    if subject.has(Feature.BUDGET_HOLDS_DRAFTS):
        yield _lookahead(subject) + 1, "one request and its drafts need"
    if args.switch("enable-lora"):
        yield budget.sequences * (length + 1), f"{requests} need with LoRA and {length} drafts each"
    if not subject.has(Feature.DRAFT_SLOTS_ON_DEMAND):
        is_parallel = subject.method.in_blocks or subject.option_on("parallel_drafting")
        slots = (length - 1) * is_parallel + (subject.method is DRAFT_MODEL)
        yield budget.sequences * slots + 1, f"{subject.vllm} sets aside for the drafts of {requests}"


@rule("concurrency-capped", "warning", "The token budget holds fewer requests than `max-num-seqs`.", source=SOURCE)
def concurrency_capped(subject: Subject) -> Iterator[Fault]:
    """In each step, a decoding request uses one token of the budget plus one for each draft. For DFlash and DSpark,
    vLLM lowers the number of active requests to fit, and logs only one line about it. For other methods, the requests
    that do not fit wait.
    """
    if not subject.method.in_blocks and (subject.method is NONE or SEQUENCES not in subject.args):
        return
    budget = subject.plan.budget
    if budget is None or (subject.plan.speculator.schedule and not subject.method.in_blocks):
        return
    each = _lookahead(subject) if subject.method.in_blocks else subject.length + 1
    sequences = subject.args.count("max-num-active-seqs") or budget.sequences
    if each * sequences > budget.tokens >= max(_needs(budget, subject))[0]:
        fitting = budget.tokens // each
        yield Fault(
            _route(subject),
            f"Each request uses {each} tokens, so a step of {budget.tokens:,} tokens holds {fitting:,} requests, not "
            f"{sequences:,}.",
            f"Set {SEQUENCES} to {fitting}, or {TOKENS} to {each * sequences}.",
        )
