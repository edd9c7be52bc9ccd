"""Computes the figures of a concurrency level from its requests, and judges them against each limit."""

from collections.abc import Iterator
from itertools import zip_longest

from ..base.intervals import Estimate, quotient, ratio_of_sums
from ..base.limits import SPEEDUP, Limit
from ..base.result import Check, Drafts, Level, Sample, Status
from ..base.settings import Settings
from ..base.summary import show

_BASELINE_ERROR = 0.015
LOOKUP_REMEDY = "This method helps only where answers repeat earlier text. Check the workload, or try another method."


def summarise(level: Level, baseline: Level | None = None) -> Level:
    """The level with its figures worked out from its samples."""
    samples = level.samples
    # If the schedule drafts nothing at this level, the few drafts at the end of a round are no fair sample.
    drafts = drafts_of(samples) if level.proposal_length else []
    steps = sum(each.steps for each in drafts)
    positions = zip_longest(*(each.by_position for each in drafts), fillvalue=0)
    accepted = ratio_of_sums((each.accepted, each.steps) for each in drafts)
    rate = ratio_of_sums((each.accepted, each.proposed) for each in drafts)
    speed = ratio_of_sums((s.counted_tokens, s.counted_seconds) for s in samples)
    before = baseline.tokens_per_second if baseline else None
    figures = {
        "requests": len(samples),
        "flawed_share": sum(sample.flaw is not None for sample in samples) / max(len(samples), 1),
        "tokens_per_second": speed,
        "baseline_tokens_per_second": before,
        "speedup": quotient(speed, before),
        "time_to_first_token_ms": ratio_of_sums((1000 * s.first_token_seconds, 1) for s in samples),
        "time_per_token_ms": ratio_of_sums(
            (1000 * (s.seconds - s.first_token_seconds), s.output_tokens - 1) for s in samples
        ),
        "accepted_length": accepted and accepted.at_most(level.proposal_length).plus(1),
        "acceptance_rate": rate and rate.at_most(1),
        "acceptance_by_position": [sum(counts) / steps for counts in positions] if steps else [],
    }
    return level.model_copy(update=figures)


def drafts_of(samples: list[Sample]) -> list[Drafts]:
    return [sample.drafts for sample in samples if sample.drafts and sample.drafts.steps > 0]


def limit_checks(level: Level, settings: Settings, baseline: Level | None) -> Iterator[Check]:
    bounds = settings.bounds_at(level.concurrency)
    length_is_open = len(settings.proposal_lengths_at(level.concurrency)) > 1
    for limit, bound in bounds.items():
        status, message, remedy = _judge(limit, bound, level, baseline)
        if status in ("fail", "undecided") and limit.measures == "acceptance" and length_is_open:
            message += " With pipeline parallelism, the batches may fall in schedule rows of different lengths."
            status, remedy = "skip", one_row_remedy(settings, level)
        if status == "fail" and limit.measures == "acceptance" and settings.drafts_by_lookup:
            remedy = LOOKUP_REMEDY
        if status == "fail" and settings.deployment.speculation is None and limit.measures == "speed":
            remedy = "Speculation is off. If this limit was set with it on, relax it until it is back."
        yield Check(name=limit.key, status=status, message=message, remedy=remedy, concurrency=level.concurrency)
    ungated = SPEEDUP not in bounds
    if ungated and level.proposal_length and level.speedup and level.speedup.high < 1 and not level.other_traffic:
        message = f"Speculation slows the server down: {show(level.speedup)}. Set min_speedup to make this a failure."
        yield Check(
            name="speedup", status="warn", message=message, remedy=SPEEDUP.remedy, concurrency=level.concurrency
        )


def one_row_remedy(settings: Settings, level: Level) -> str:
    sizes = settings.batch_sizes_at(level.concurrency)
    return f"Let one row of speculation.schedule cover the batch sizes {sizes[0]} to {sizes[-1]}."


def wants_more(level: Level, settings: Settings) -> bool:
    """Whether another round could decide a limit that lies inside its interval."""
    if level.requests >= settings.max_rounds * settings.load.requests_at(level.concurrency):
        return False
    if settings.deployment.speculation is None and not level.disturbed and _too_rough_for_a_baseline(level):
        return True
    return any(
        (figure := level.figure_for(limit)) is not None and _side(limit, figure, bound) == "undecided"
        for limit, bound in settings.bounds_at(level.concurrency).items()
        if not (limit.depends_on_load and level.disturbed)
    )


def _too_rough_for_a_baseline(level: Level) -> bool:
    """A later run cannot narrow the baseline's interval. A run that asked for few requests is not extended."""
    speed = level.tokens_per_second
    return speed is not None and level.requests >= 32 and speed.standard_error > _BASELINE_ERROR * speed.value


def _side(limit: Limit, figure: Estimate, bound: float) -> Status:
    ends = [limit.is_met(end, bound) for end in (figure.low, figure.high)]
    return "pass" if all(ends) else "undecided" if any(ends) else "fail"


def _judge(limit: Limit, bound: float, level: Level, baseline: Level | None) -> tuple[Status, str, str]:
    figure = level.figure_for(limit)
    if figure is None:
        return _unmeasured(limit, level, baseline)
    side = _side(limit, figure, bound)
    kind, good, bad = ("floor", "above", "below") if limit.is_floor else ("ceiling", "below", "above")
    relation = {"pass": f"is {good}", "fail": f"is {bad}", "undecided": "straddles"}[side]
    message = f"{show(figure)} {relation} the {kind} of {bound:g}"
    if limit is SPEEDUP and side == "pass" and baseline and baseline.disturbed:
        message += ", but the baseline was slowed by other traffic or by its client."
        return "undecided", message, "Measure the baseline again on a quiet server."
    if side == "pass":
        return side, f"{message}.", ""
    if limit.depends_on_load and level.other_traffic:
        return "skip", f"{message}, but the server had other traffic.", "Repeat when it is idle."
    if limit.depends_on_load and level.client_bound:
        message += ", but the client was the bottleneck."
        return "undecided", message, "Give the smoke test a faster, dedicated CPU core."
    if side == "undecided":
        remedy = f"Raise smoke.requests or smoke.max_rounds, or move the {kind} further from this figure."
        return side, f"{message} after {level.requests} requests.", remedy
    return side, f"{message}.", limit.remedy


def _unmeasured(limit: Limit, level: Level, baseline: Level | None) -> tuple[Status, str, str]:
    if limit.measures == "acceptance" and not level.proposal_length:
        return "skip", "The schedule drafts nothing at this load.", ""
    if limit.measures == "acceptance":
        return "undecided", "No drafts could be counted.", "See the `speculation` check."
    if limit is SPEEDUP and baseline is None:
        remedy = "Use --launch, or name a saved baseline with --baseline or smoke.baseline."
        return "undecided", "There is no baseline to compare with.", remedy
    return "undecided", "Too few tokens came back to measure it.", "Ask for longer answers."
