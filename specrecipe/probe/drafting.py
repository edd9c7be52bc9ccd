"""Checks that drafting keeps working under batching, over time, on its schedule and after a long prompt."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..base.intervals import Estimate, quotient, ratio_of_sums
from ..base.methods import DRAFT_MODEL
from ..base.result import Check, Drafts, Level, Sample, Status
from ..base.settings import Drafting, Settings
from .levels import drafts_of
from .visit import skipped

# `batching` and `decay` judge a ratio: acceptance as a share of what it was at the lowest level, or early in a level.
BATCHING_FLOOR, DECAY_FLOOR = 0.7, 0.8
CERTAIN_DROP = 0.9  # a ratio under its floor fails only if its whole interval is under this
_TOO_UNCERTAIN = 0.5  # a ratio that meets its floor is not judged if its interval reaches under this
FEWEST_REQUESTS_FOR_DECAY = 8

USELESS_POSITION_RATE = 0.02
FEWEST_STEPS_FOR_POSITIONS = 200
SCHEDULE_TOLERANCE = 0.5  # tokens per step
_FULL_LENGTH_TOLERANCE = 0.05

# If this many drafts should have been accepted after the long prompt, chance does not explain why none was.
_FEWEST_EXPECTED_DRAFTS = 6
_FEWEST_STEPS_FOR_A_RATE = 16


class _Ratio(NamedTuple):
    share: Estimate
    concurrency: int

    def __str__(self) -> str:
        return f"{self.share.value:.0%} ({self.share.low:.0%} to {self.share.high:.0%})"

    @property
    def is_certain_drop(self) -> bool:
        return self.share.high < CERTAIN_DROP


def stability_checks(settings: Settings, levels: list[Level], repeats: dict[int, list[Sample]]) -> Iterator[Check]:
    """`repeats` holds, by concurrency, the early prompts that were sent again at the end of a level."""
    drafting = [level for level in levels if level.accepted_length]
    if not drafting:
        return
    # With pipeline parallelism, some batches may have a length of 0. The drafts that remain are no fair sample.
    steady = [level for level in drafting if 0 not in settings.proposal_lengths_at(level.concurrency)]
    if "batching" not in settings.skip:
        yield _batching_check(settings, steady)
    if "decay" not in settings.skip:
        yield _decay_check(settings, steady, repeats)
    with_one_length = [level for level in steady if len(settings.proposal_lengths_at(level.concurrency)) == 1]
    if with_one_length:
        yield from _positions_warning(max(with_one_length, key=lambda level: level.proposal_length))
    speculation = settings.deployment.speculation
    if speculation and speculation.schedule and not speculation.traits.looks_up:
        yield from (_schedule_check(settings, speculation, level) for level in levels)


def _batching_check(settings: Settings, levels: list[Level]) -> Check:
    levels = sorted(levels, key=lambda level: level.concurrency)
    ratios = [
        _Ratio(share, level.concurrency)
        for level in levels[1:]
        if (share := _acceptance_ratio(settings, level.samples, levels[0].samples))
    ]
    if not ratios:
        return skipped("batching", "it needs drafts at two levels, such as 1 and 4 or more")
    worst = min(ratios, key=lambda ratio: ratio.share.value)
    lowest = levels[0].concurrency
    message = f"At concurrency {worst.concurrency}, acceptance is {worst} as high as at concurrency {lowest}."
    remedy = "Try another attention backend for the drafter: set speculation.options.attention_backend to TRITON_ATTN."
    if settings.drafts_by_lookup:
        remedy = "Try another vLLM version, or another attention backend for the target."
    return _judge_ratio("batching", worst, BATCHING_FLOOR, message, remedy)


def _decay_check(settings: Settings, levels: list[Level], repeats: dict[int, list[Sample]]) -> Check:
    ratios = [
        _Ratio(share, level.concurrency)
        for level in levels
        if (share := _late_over_early(settings, level, repeats.get(level.concurrency)))
    ]
    if not ratios:
        return skipped("decay", f"it needs {FEWEST_REQUESTS_FOR_DECAY} requests with drafts at a level")
    certain_drops = [ratio for ratio in ratios if ratio.is_certain_drop]
    worst = min(certain_drops or ratios, key=lambda ratio: ratio.share.value)
    message = f"Late in the run at concurrency {worst.concurrency}, acceptance is {worst} of what it was at first."
    remedy = "Restart the server and repeat. If it decays again, try another vLLM version or backend."
    return _judge_ratio("decay", worst, DECAY_FLOOR, message, remedy)


def early_request_count(level: Level) -> int:
    """How many of a level's first requests are compared with its last ones."""
    return max(level.requests // 3, FEWEST_REQUESTS_FOR_DECAY // 2)


def seems_to_decay(settings: Settings, level: Level) -> bool:
    share = _late_over_early(settings, level, None)
    return "decay" not in settings.skip and share is not None and share.value < DECAY_FLOOR


def _late_over_early(settings: Settings, level: Level, repeated: list[Sample] | None) -> Estimate | None:
    """Prefers the `repeated` early prompts to the late ones, which may simply have been harder."""
    if level.requests < FEWEST_REQUESTS_FOR_DECAY or not level.accepted_length:
        return None
    count = early_request_count(level)
    return _acceptance_ratio(settings, repeated or level.samples[-count:], level.samples[:count])


def _acceptance_ratio(settings: Settings, samples: list[Sample], reference: list[Sample]) -> Estimate | None:
    """Accepted tokens per step, as a share of the same figure for `reference`."""
    speculation = settings.deployment.speculation
    length_varies = speculation and (speculation.schedule or speculation.options.get("enable_adaptive_verification"))

    def accepted(drafts: Drafts) -> float:
        # Proposals of different lengths can be compared only at their first position.
        return drafts.by_position[0] if length_varies and drafts.by_position else drafts.accepted

    def per_step(group: list[Sample]) -> Estimate | None:
        return ratio_of_sums((accepted(drafts), drafts.steps) for drafts in drafts_of(group))

    return quotient(per_step(samples), per_step(reference))


def _judge_ratio(name: str, ratio: _Ratio, floor: float, message: str, remedy: str) -> Check:
    if ratio.share.value >= floor:
        if ratio.share.low < _TOO_UNCERTAIN:
            return Check(name=name, status="skip", message=f"{message} The interval is too wide to judge.")
        return Check(name=name, status="pass", message=message)
    if ratio.is_certain_drop:
        return Check(name=name, status="fail", message=message, remedy=remedy)
    return Check(name=name, status="warn", message=message, remedy="Raise smoke.requests to find out.")


def _positions_warning(level: Level) -> Iterator[Check]:
    rates = level.acceptance_by_position[: level.proposal_length]
    useful = sum(rate >= USELESS_POSITION_RATE for rate in rates)
    steps = sum(drafts.steps for drafts in drafts_of(level.samples))
    if 0 < useful < len(rates) and steps >= FEWEST_STEPS_FOR_POSITIONS:
        message = f"Drafts past position {useful} of {len(rates)} are hardly ever accepted."
        yield Check(
            name="positions", status="warn", message=message, remedy=f"Try speculation.proposal_length: {useful}."
        )


def _schedule_check(settings: Settings, speculation: Drafting, level: Level) -> Check:
    """The batch is often smaller than the concurrency, so a wrong length fails only if no likely batch explains it."""
    drafted = _drafted_per_step(level)
    scheduled = settings.proposal_lengths_at(level.concurrency)
    batch_sizes = _likely_batch_sizes(settings, level)
    likely_lengths = {speculation.length_at(size) for size in batch_sizes}
    too_short = drafted < min(scheduled) - SCHEDULE_TOLERANCE
    too_long = drafted > max(scheduled) + SCHEDULE_TOLERANCE
    if too_long and speculation.traits is DRAFT_MODEL and 1 in likely_lengths:
        return skipped("schedule", "at a length of 1, vLLM counts a draft model's token once for every position")

    status: Status = "pass"
    if too_short or too_long:
        ignores_schedule = drafted > speculation.proposal_length - _FULL_LENGTH_TOLERANCE > max(likely_lengths)
        ran_alone = batch_sizes[-1] == 1 and not level.other_traffic
        status = "fail" if ignores_schedule or ran_alone else "warn"
    lengths = " or ".join(map(str, sorted(scheduled)))
    return Check(
        name="schedule",
        status=status,
        message=f"{drafted:.1f} tokens were drafted per step; the schedule says {lengths}.",
        remedy="" if status == "pass" else "Check the server's schedule, and that it runs this batch size.",
        concurrency=level.concurrency,
    )


def _likely_batch_sizes(settings: Settings, level: Level) -> range:
    """From half the average batch to the full one. A request joins the batch only with its first token."""
    sizes = settings.batch_sizes_at(level.concurrency)
    waiting_share = sum(s.first_token_seconds for s in level.samples) / sum(s.seconds for s in level.samples)
    average = sizes[0] * (1 - waiting_share)
    return range(max(math.ceil(average / 2), 1), sizes[-1] + 1)


def _drafted_per_step(level: Level) -> float:
    """vLLM does not count steps without drafts. Each step gives one token that is no draft, so those count them."""
    drafts = drafts_of(level.samples)
    decoded = sum(sample.output_tokens - 1 for sample in level.samples)
    counted_steps = sum(each.steps for each in drafts)
    inferred_steps = decoded - sum(each.accepted for each in drafts)
    return sum(each.proposed for each in drafts) / max(counted_steps, inferred_steps, 1)


def long_prompt_check(
    settings: Settings, levels: list[Level], prompt_tokens: int, drafts: Drafts | None, output_tokens: int
) -> Check:
    """Compares the `drafts` of the answer to the long prompt with the acceptance rates of the timed `levels`."""

    def check(status: Status, finding: str) -> Check:
        message = f"After a prompt of {prompt_tokens} tokens {finding}."
        remedy = "Lower target.max_model_len to what the drafter handles, or use another drafter."
        return Check(name="long-prompt", status=status, message=message, remedy="" if status == "pass" else remedy)

    speculation = settings.deployment.speculation
    usual_rates = [level.acceptance_rate.value for level in levels if level.acceptance_rate]
    should_draft = settings.proposal_length_at(1) and not settings.drafts_by_lookup
    if not (speculation and should_draft and drafts and usual_rates):
        return check("pass", "the server still answers")
    if not drafts.accepted and output_tokens * max(usual_rates) >= _FEWEST_EXPECTED_DRAFTS:
        if drafts.steps:
            return check("fail", "no draft was accepted")
        # Other traffic may have raised the batch size to one at which the schedule drafts nothing.
        return check("warn" if speculation.schedule else "fail", "nothing was drafted")
    rate, usual = drafts.accepted / max(drafts.proposed, 1), usual_rates[0]
    is_much_lower = rate < usual / 3 and drafts.steps >= _FEWEST_STEPS_FOR_A_RATE
    return check(
        "warn" if is_much_lower else "pass", f"{rate:.0%} of drafts were accepted, against {usual:.0%} otherwise"
    )
