"""Does drafting hold up under batching, over time and on a long prompt?"""

import math
from collections.abc import Iterator

from ..base.intervals import Estimate, quotient, ratio_of_sums
from ..base.methods import DRAFT_MODEL
from ..base.result import Check, Drafts, Level, Sample, Status
from ..base.settings import Settings
from .levels import drafts_of
from .visit import skipped

_BATCHED = 4
# Acceptance under batching, or late in a run, as a fraction of what it was alone or at first.
_COLLAPSE, _DECAY, _SURELY_LOWER, _TOO_WIDE = 0.7, 0.8, 0.9, 0.5
_FEWEST_FOR_DECAY = 8
_USELESS_POSITION = 0.02
_FEWEST_STEPS_FOR_ADVICE = 200


def stability_checks(settings: Settings, levels: list[Level], repeats: dict[int, list[Sample]]) -> Iterator[Check]:
    drafting = [level for level in levels if level.accepted_length]
    if not drafting:
        return
    # Where a pipeline's batches may stop the drafts, the few that are left say nothing of the level.
    drafting = [level for level in drafting if all(settings.proposal_lengths_at(level.concurrency))]
    if "batching" not in settings.skip:
        yield _batching(settings, drafting)
    if "decay" not in settings.skip:
        yield _decay(settings, drafting, repeats)
    yield from _positions([level for level in drafting if len(settings.proposal_lengths_at(level.concurrency)) == 1])
    yield from _schedule(settings, levels)


def _accepted_per_step(samples: list[Sample], depth: int | None) -> Estimate | None:
    return ratio_of_sums(
        (sum(each.by_position[:depth]) if depth and each.by_position else each.accepted, each.steps)
        for each in drafts_of(samples)
    )


def _comparable_depth(settings: Settings) -> int | None:
    """Where the length follows the load, only the first position is comparable."""
    speculation = settings.deployment.speculation
    varies = speculation and (speculation.schedule or speculation.options.get("enable_adaptive_verification"))
    return 1 if varies else None


def _percent(ratio: Estimate) -> str:
    return f"{ratio.value:.0%} ({ratio.low:.0%} to {ratio.high:.0%})"


def _drop(name: str, ratio: Estimate, limit: float, message: str, remedy: str) -> Check:
    if ratio.value >= limit and ratio.low < _TOO_WIDE:
        return Check(name=name, status="skip", message=f"{message} That is too rough to judge by.")
    if ratio.value >= limit:
        return Check(name=name, status="pass", message=message)
    if ratio.high < _SURELY_LOWER:
        return Check(name=name, status="fail", message=message, remedy=remedy)
    return Check(name=name, status="warn", message=message, remedy="Raise smoke.requests to tell.")


def _batching(settings: Settings, levels: list[Level]) -> Check:
    levels = sorted(levels, key=lambda level: level.concurrency)
    accepted = [_accepted_per_step(level.samples, _comparable_depth(settings)) for level in levels]
    ratios = [
        (ratio, level)
        for level, batched in zip(levels[1:], accepted[1:], strict=True)
        if (ratio := quotient(batched, accepted[0]))
    ]
    if not ratios:
        message = f"Not checked: it needs drafts at two levels, such as 1 and {_BATCHED} or more."
        return Check(name="batching", status="skip", message=message)
    ratio, level = min(ratios, key=lambda pair: pair[0].value)
    return _drop(
        "batching",
        ratio,
        _COLLAPSE,
        f"At concurrency {level.concurrency}, acceptance is {_percent(ratio)} of that at {levels[0].concurrency}.",
        "Pin another backend for the drafter: speculation.options.attention_backend: TRITON_ATTN.",
    )


def early_part(level: Level) -> int:
    return max(level.requests // 3, _FEWEST_FOR_DECAY // 2)


def seems_to_decay(settings: Settings, level: Level) -> bool:
    ratio = _late_over_early(settings, level, None)
    return "decay" not in settings.skip and ratio is not None and ratio.value < _DECAY


def _late_over_early(settings: Settings, level: Level, repeated: list[Sample] | None) -> Estimate | None:
    """`repeated` are the early prompts, sent again at the end, which rules out that the late ones were just harder."""
    if level.requests < _FEWEST_FOR_DECAY or not level.accepted_length:
        return None
    depth, part = _comparable_depth(settings), early_part(level)
    early, late = level.samples[:part], repeated or level.samples[-part:]
    return quotient(_accepted_per_step(late, depth), _accepted_per_step(early, depth))


def _decay(settings: Settings, levels: list[Level], repeats: dict[int, list[Sample]]) -> Check:
    ratios = [
        (ratio, level)
        for level in levels
        if (ratio := _late_over_early(settings, level, repeats.get(level.concurrency)))
    ]
    if not ratios:
        message = f"Not checked: it needs {_FEWEST_FOR_DECAY} requests with drafts at a level."
        return Check(name="decay", status="skip", message=message)
    ratio, level = min(ratios, key=lambda pair: (pair[0].high >= _SURELY_LOWER, pair[0].value))
    return _drop(
        "decay",
        ratio,
        _DECAY,
        f"Late in the run at concurrency {level.concurrency}, acceptance is {_percent(ratio)} of what it was at first.",
        "Restart the server and repeat. If it decays again, try another vLLM version or backend.",
    )


def _positions(levels: list[Level]) -> Iterator[Check]:
    if not levels:
        return
    level = max(levels, key=lambda level: level.proposal_length)
    rates = level.acceptance_by_position[: level.proposal_length]
    useful = sum(rate >= _USELESS_POSITION for rate in rates)
    steps = sum(each.steps for each in drafts_of(level.samples))
    if 0 < useful < len(rates) and steps >= _FEWEST_STEPS_FOR_ADVICE:
        yield Check(
            name="positions",
            status="warn",
            message=f"Drafts past position {useful} of {len(rates)} are hardly ever accepted.",
            remedy=f"Try speculation.proposal_length: {useful}.",
        )


def _schedule(settings: Settings, levels: list[Level]) -> Iterator[Check]:
    """The batch is at times smaller than the level, so only a length that no likely batch has is a failure."""
    speculation = settings.deployment.speculation
    if not speculation or not speculation.schedule or speculation.traits.looks_up:
        return
    for level in levels:
        seen, wanted = _drafted_per_step(level), settings.proposal_lengths_at(level.concurrency)
        sizes = settings.batch_sizes_at(level.concurrency)
        largest = sizes[-1]
        waiting = sum(s.first_token_seconds for s in level.samples) / sum(s.seconds for s in level.samples)
        smallest = max(math.ceil(sizes[0] * (1 - waiting) / 2), 1)
        likely = [speculation.length_at(size) for size in range(smallest, largest + 1)]
        if speculation.traits is DRAFT_MODEL and 1 in likely and seen > max(wanted) + 0.5:
            yield skipped("schedule", "at a length of 1, vLLM counts a draft model's token once for every position")
            continue
        unscheduled = seen > speculation.proposal_length - 0.05 > max(likely)
        impossible = unscheduled or (largest == 1 and not level.other_traffic)
        near = min(wanted) - 0.5 <= seen <= max(wanted) + 0.5
        said = " or ".join(map(str, sorted(wanted)))
        yield Check(
            name="schedule",
            status="pass" if near else "fail" if impossible else "warn",
            message=f"{seen:.1f} tokens were drafted a step; the schedule says {said}.",
            remedy="" if near else "Check the server's schedule, and that it runs this batch size.",
            concurrency=level.concurrency,
        )


def _drafted_per_step(level: Level) -> float:
    """vLLM does not count a step without drafts, but each gave one token."""
    drafts = drafts_of(level.samples)
    decoded = sum(sample.output_tokens - 1 for sample in level.samples)
    steps = max(sum(each.steps for each in drafts), decoded - sum(each.accepted for each in drafts), 1)
    return sum(each.proposed for each in drafts) / steps


def long_prompt_check(
    settings: Settings, levels: list[Level], tokens: int, drafts: Drafts | None, decoded: int
) -> Check:
    def check(status: Status, message: str, remedy: str = "") -> Check:
        message = f"After a prompt of {tokens} tokens {message}."
        return Check(name="long-prompt", status=status, message=message, remedy=remedy)

    speculation = settings.deployment.speculation
    usual = [level.acceptance_rate.value for level in levels if level.acceptance_rate]
    expected = speculation and not speculation.traits.looks_up
    if drafts is None or not usual or not expected or not settings.proposal_length_at(1):
        return check("pass", "the server still answers")
    remedy = "Lower target.max_model_len to what the drafter handles, or use another drafter."
    # Chance alone would not leave this many tokens without one accepted draft.
    if not drafts.accepted and decoded * max(usual) >= 6:
        what = "no draft was accepted" if drafts.steps else "nothing was drafted"
        crowded = not drafts.steps and speculation and speculation.schedule
        return check("warn" if crowded else "fail", what, remedy)
    rate = drafts.accepted / max(drafts.proposed, 1)
    message = f"{rate:.0%} of drafts were accepted, against {usual[0]:.0%} otherwise"
    if rate < usual[0] / 3 and drafts.steps >= 16:
        return check("warn", message, remedy)
    return check("pass", message)
