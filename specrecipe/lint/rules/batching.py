"""Whether a step's token budget has room for the requests and their drafts."""

from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import BLOCK_METHODS, LENGTH, WEIGHTED_METHODS, Subject
from specrecipe.recipe.source import Route

TOKENS, SEQUENCES = "max-num-batched-tokens", "max-num-seqs"
SOURCE = "_set_max_num_scheduled_tokens in vllm/config/vllm.py; vllm/config/scheduler.py"


class Budget(NamedTuple):
    tokens: int
    sequences: int
    route: Route


def budget_of(subject: Subject) -> Budget | None:
    """The limits with vLLM's defaults filled in. None on a CPU that leaves one of them to its default."""
    args, release = subject.args, subject.release
    tokens, sequences = args.count(TOKENS), args.count(SEQUENCES)
    route = args.route(TOKENS) if tokens else args.route(SEQUENCES) if sequences else LENGTH
    if not subject.gpu and not (tokens and sequences):
        return None
    scale = 2 if args.text("performance-mode") == "throughput" else 1
    most_sequences = sequences or release.default_sequences * scale
    if tokens is None:
        tokens = release.default_batched_tokens * scale
        if args.switch("enable-chunked-prefill") is False:
            if subject.context is None:
                return None
            tokens = max(tokens, subject.context)
        tokens = min(tokens, most_sequences * (subject.context or tokens))
    return Budget(tokens, sequences or min(most_sequences, tokens), route)


def _lookahead(subject: Subject) -> int:
    """Slots that the drafter takes for one request in a step."""
    if subject.method not in WEIGHTED_METHODS or subject.option_on("prefill_context_kv_only"):
        return 0
    if subject.method not in BLOCK_METHODS:
        return subject.length
    head = subject.drafting_checkpoint
    from_anchor = head.sample_from_anchor if head else None
    return subject.length + (not (subject.method == "dspark" if from_anchor is None else from_anchor))


@rule("token-budget", "error", "vLLM refuses a token budget this small.", source=SOURCE, by_release=True)
def token_budget(subject: Subject) -> Iterator[Fault]:
    """`max-num-batched-tokens` must hold a token of every request, and one request's drafts. With LoRA it must hold
    every request's drafts, as it had to for block drafters before 0.28. Without chunked prefill it must hold a
    whole context.
    """
    budget = budget_of(subject)
    if budget is None:
        return
    needed, reason = max(_needs(budget, subject))
    if budget.tokens < needed:
        message = f"A budget of {budget.tokens:,} tokens a step is less than the {needed:,} that {reason}."
        yield Fault(budget.route, message, f"Set {TOKENS} to {needed} or more, or lower what needs it.")
    active, threshold = subject.args.count("max-num-active-seqs"), subject.args.count("long-prefill-token-threshold")
    if active and active > budget.sequences:
        message = f"{active} active requests are more than {SEQUENCES}, {budget.sequences}."
        yield Fault(subject.args.route("max-num-active-seqs"), message, f"Lower it, or raise {SEQUENCES}.")
    if threshold and subject.context and threshold > subject.context:
        message = f"The threshold of {threshold:,} is longer than the context, {subject.context:,}."
        yield Fault(subject.args.route("long-prefill-token-threshold"), message, "Lower it.")


def _needs(budget: Budget, subject: Subject) -> Iterator[tuple[int, str]]:
    args, length, requests = subject.args, subject.length, f"{budget.sequences:,} requests ({SEQUENCES})"
    yield budget.sequences, f"{requests} need"
    if args.switch("enable-chunked-prefill") is False and subject.context:
        yield subject.context, "one context needs without chunked prefill"
    if subject.method == "none":
        return
    if subject.release.number >= (0, 33):
        yield _lookahead(subject) + 1, "one request and its drafts need"
    if args.switch("enable-lora"):
        yield budget.sequences * (length + 1), f"{requests} need with LoRA and {length} drafts each"
    if subject.release.number < (0, 28):
        is_parallel = subject.method in BLOCK_METHODS or subject.option_on("parallel_drafting")
        slots = (length - 1) * is_parallel + (subject.method == "draft_model")
        yield budget.sequences * slots + 1, f"{subject.vllm} sets aside for the drafts of {requests}"


@rule("concurrency-capped", "warning", "The token budget holds fewer requests than `max-num-seqs`.", source=SOURCE)
def concurrency_capped(subject: Subject) -> Iterator[Fault]:
    """Each decoding request takes its drafts and one more token from the step's budget. For DFlash and DSpark, vLLM
    lowers the number of active requests to fit, with one line in the log; otherwise the rest wait their turn.
    """
    if subject.method not in BLOCK_METHODS and (subject.method == "none" or SEQUENCES not in subject.args):
        return
    budget = budget_of(subject)
    if budget is None or (subject.recipe.speculation.schedule and subject.method not in BLOCK_METHODS):
        return
    each = _lookahead(subject) if subject.method in BLOCK_METHODS else subject.length + 1
    sequences = subject.args.count("max-num-active-seqs") or budget.sequences
    if each * sequences > budget.tokens >= max(_needs(budget, subject))[0]:
        fitting = budget.tokens // each
        yield Fault(
            budget.route,
            f"At {each} tokens each, a step of {budget.tokens:,} holds {fitting:,} requests, not {sequences:,}.",
            f"Set {SEQUENCES} to {fitting}, or {TOKENS} to {each * sequences}.",
        )
