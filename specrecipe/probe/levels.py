"""From requests to a level's figures, and from figures to a verdict on each limit."""

from collections.abc import Iterator
from itertools import zip_longest

from .intervals import Estimate, quotient, ratio_of_sums
from .result import Check, Drafts, Level, Sample, Status
from .settings import ACCEPTANCE_LIMITS, Settings

_BASELINE_ERROR = 0.015
_EASED_BY_SPECULATION = ("min_tokens_per_second", "max_time_per_token_ms")
_REMEDIES = {
    "min_accepted_length": "Check that the drafter was trained for this target and such prompts.",
    "min_acceptance_rate": "Shorten speculation.proposal_length, or try another drafter.",
    "min_tokens_per_second": "Run `specrecipe tune`, and check the GPUs and attention backend.",
    "min_speedup": "Run `specrecipe tune`: a shorter proposal, or none, may win at this load.",
    "max_time_to_first_token_ms": "Look for queueing: raise max-num-seqs, or add replicas.",
    "max_time_per_token_ms": "Run `specrecipe tune`, or lower the load on each replica.",
}


def summarise(level: Level, baseline: Level | None = None) -> Level:
    """The level with its figures worked out from its samples."""
    samples = level.samples
    # Where a schedule stops drafting, the few drafts of a round's tail say nothing of the level.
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
    for key, limits in settings.limits.items():
        if level.concurrency in limits:
            status, message, remedy = _judge(key, limits[level.concurrency], level, baseline)
            if status == "fail" and settings.deployment.speculation is None and key in _EASED_BY_SPECULATION:
                remedy = "Speculation is off. If this limit was set with it on, relax it until it is back."
            yield Check(name=key, status=status, message=message, remedy=remedy, concurrency=level.concurrency)
    ungated = level.concurrency not in settings.limits.get("min_speedup", {})
    if ungated and level.proposal_length and level.speedup and level.speedup.high < 1 and not level.other_traffic:
        message = f"Speculation slows the server down: {show(level.speedup)}. No min_speedup gates this."
        remedy = _REMEDIES["min_speedup"]
        yield Check(name="speedup", status="warn", message=message, remedy=remedy, concurrency=level.concurrency)


def wants_more(level: Level, settings: Settings) -> bool:
    """Whether another round could decide a limit that lies inside its interval."""
    if level.requests >= settings.max_rounds * settings.load.requests_at(level.concurrency):
        return False
    disturbed = level.other_traffic or level.client_bound
    if settings.deployment.speculation is None and not disturbed and _too_rough_for_a_baseline(level):
        return True
    return any(
        (figure := getattr(level, key[4:])) is not None and _side(key, figure, limits[level.concurrency]) == "undecided"
        for key, limits in settings.limits.items()
        if level.concurrency in limits and (key in ACCEPTANCE_LIMITS or not disturbed)
    )


def _too_rough_for_a_baseline(level: Level) -> bool:
    """A later run cannot narrow its baseline's interval. A run of a few requests is left rough, as it asked."""
    speed = level.tokens_per_second
    return speed is not None and level.requests >= 32 and speed.standard_error > _BASELINE_ERROR * speed.value


def _side(key: str, figure: Estimate, limit: float) -> Status:
    if key.startswith("min_"):
        return "pass" if figure.low >= limit else "fail" if figure.high < limit else "undecided"
    return "pass" if figure.high <= limit else "fail" if figure.low > limit else "undecided"


def _judge(key: str, limit: float, level: Level, baseline: Level | None) -> tuple[Status, str, str]:
    figure: Estimate | None = getattr(level, key[4:])
    if figure is None:
        return _unmeasured(key, level, baseline)
    side = _side(key, figure, limit)
    kind, good, bad = ("floor", "above", "below") if "min_" in key else ("ceiling", "below", "above")
    relation = {"pass": f"is {good}", "fail": f"is {bad}", "undecided": "straddles"}[side]
    message = f"{show(figure)} {relation} the {kind} of {limit:g}"
    disturbed = baseline and (baseline.other_traffic or baseline.client_bound)
    if key == "min_speedup" and side == "pass" and disturbed:
        message += ", but the baseline was slowed by other traffic or by its client."
        return "undecided", message, "Measure the baseline again on a quiet server."
    if side == "pass":
        return side, f"{message}.", ""
    if key not in ACCEPTANCE_LIMITS and level.other_traffic:
        return "skip", f"{message}, but the server had other traffic.", "Repeat when it is idle."
    if key not in ACCEPTANCE_LIMITS and level.client_bound:
        message += ", but the client was the bottleneck."
        return "undecided", message, "Give the smoke test a faster core of its own."
    if side == "undecided":
        remedy = f"Raise smoke.requests or smoke.max_rounds, or move the {kind} away."
        return side, f"{message} after {level.requests} requests.", remedy
    return side, f"{message}.", _REMEDIES[key]


def _unmeasured(key: str, level: Level, baseline: Level | None) -> tuple[Status, str, str]:
    if key in ACCEPTANCE_LIMITS and not level.proposal_length:
        return "skip", "The schedule drafts nothing at this load.", ""
    if key in ACCEPTANCE_LIMITS:
        return "undecided", "No drafts could be counted.", "See the `speculation` check."
    if key == "min_speedup" and baseline is None:
        remedy = "Use --launch, or name a saved baseline with --baseline or smoke.baseline."
        return "undecided", "There is no baseline to compare with.", remedy
    return "undecided", "Too few tokens came back to measure it.", "Ask for longer answers."


def show(figure: Estimate) -> str:
    digits = 0 if figure.value >= 100 else 1 if figure.value >= 10 else 2
    return f"{figure.value:.{digits}f} ({figure.low:.{digits}f} to {figure.high:.{digits}f})"
