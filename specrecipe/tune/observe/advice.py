"""Advice on the proposal length for a group of similar replicas, or the reason why there is none."""

from collections.abc import Sequence

from specrecipe.base.methods import Method
from specrecipe.report.observation import LengthAdvice
from specrecipe.tune.observe.counts import ACCEPTED_AT, PROPOSED, EngineCounts, pooled
from specrecipe.tune.observe.lengths import Slopes, gain_at, kept_share, longer_length, shorter_length

LEAST_DRAFTS, _LEAST_REQUESTS = 1000, 20
_COLLAPSED, _TOO_GOOD = 1.1, 0.995
_MOSTLY_DRAFTING = 0.8
# A small batch verifies extra tokens almost for free, unlike the busy servers of the published study.
_LIGHT_BATCH, _AT_RISK_WHEN_LIGHT = 8, 0.02
_BASIS = "based on the step costs of 19 in 20 published sweeps"
_LITTLE_GAIN = "At this light load it may gain little."
_MEASURE = "`specrecipe tune` measures each length at each load."


def advise(
    ordinary: Sequence[EngineCounts], unusual: Sequence[EngineCounts], slopes: Slopes, method: Method | None = None
) -> LengthAdvice:
    """A shorter length must also suit each unusual replica, and is never advised because of an unhealthy one."""
    whole = pooled([*ordinary, *unusual])
    basis = pooled(ordinary) if any(each.drafts for each in ordinary) else whole
    if reason := _nothing_to_go_on(whole) or _too_few(basis) or _not_one_length(whole) or _sick(basis):
        return LengthAdvice(advice=reason)
    curve, length, batch = basis.acceptance, len(basis.acceptance), whole.figures.batch_size
    curves = [curve, *(each.acceptance for each in unusual if each.drafts)]
    is_light = batch is not None and batch < _LIGHT_BATCH
    if shorter := shorter_length(curves, slopes, _AT_RISK_WHEN_LIGHT if is_light else 1):
        gain, at_risk = gain_at(curve, shorter, slopes.cheap), 1 - kept_share(curve, shorter)
        expected = f"It is expected to be faster by {gain:.0%} or more, {_BASIS}."
        advice = (
            f"Shorten the proposal from {length} to {shorter}. That gives up {at_risk:.1%} of the accepted length, "
            f"which is about the most speed that it can lose. {_LITTLE_GAIN if is_light else expected}"
        )
        return LengthAdvice(shorten_to=shorter, advice=advice)
    if is_light and (shorter := shorter_length(curves, slopes)):
        advice = (
            f"No change is sure to help. Length {shorter} would suit a busy server, but the mean batch here is "
            f"{batch:.1f}, and at that load a long proposal may cost almost nothing. {_MEASURE}"
        )
        return LengthAdvice(advice=advice)
    if longer := longer_length(curve, slopes):
        condition = "" if method and method.looks_up else ", if the drafter supports it"
        advice = (
            f"Length {longer} is worth a trial{condition}: the last position is still accepted "
            f"{curve[-1]:.0%} of the time. It may be slower, so measure it first. {_MEASURE}"
        )
        return LengthAdvice(longer_to_try=longer, advice=advice)
    return LengthAdvice(advice=f"These counters give no safe reason to change the length from {length}. {_MEASURE}")


def _nothing_to_go_on(counts: EngineCounts) -> str | None:
    if not counts.speculates:
        return "There are no speculation counters, so speculation is off and there is no length to advise on."
    if not counts.drafts:
        return "Nothing was drafted in this time, so there is no advice. Observe again when there has been traffic."
    if lacking := ACCEPTED_AT if not counts.proposal_length else None if PROPOSED in counts.values else PROPOSED:
        return f"There is no advice without the counter vllm:{lacking}_total."
    return None


def has_collapsed(counts: EngineCounts) -> bool:
    return (counts.figures.accepted_length or _COLLAPSED) < _COLLAPSED


def accepts_everything(counts: EngineCounts) -> bool:
    return bool(counts.acceptance) and counts.acceptance[-1] >= _TOO_GOOD


def _sick(counts: EngineCounts) -> str | None:
    if has_collapsed(counts) or accepts_everything(counts):
        share = "no" if has_collapsed(counts) else "every"
        return f"Almost {share} draft is accepted. Find out why before you change the length."
    return None


def _too_few(counts: EngineCounts) -> str | None:
    requests = counts.requests
    if counts.drafts >= LEAST_DRAFTS and (requests is None or requests >= _LEAST_REQUESTS):
        return None
    return (
        f"There was too little traffic for advice, which needs {LEAST_DRAFTS:,} drafts from {_LEAST_REQUESTS} "
        "requests. Observe again later, or over a longer time."
    )


def _not_one_length(counts: EngineCounts) -> str | None:
    """The savings of a shorter length can be predicted only if every step drafts and verifies the full length."""
    figures = counts.figures
    if counts.trims_verification:
        cause = "Only a part of each draft is verified, as with adaptive verification"
    elif counts.drafts_vary:
        cause = f"Drafts have {figures.mean_draft_length:.1f} tokens on average, of at most {figures.proposal_length}"
    elif figures.drafting_share is not None and figures.drafting_share < _MOSTLY_DRAFTING:
        cause = f"Only {figures.drafting_share:.0%} of the steps have a draft"
    else:
        return None
    return f"{cause}. The length already varies from step to step, so there is no advice on it. {_MEASURE}"
