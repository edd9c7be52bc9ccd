"""The replicas that differ from their peers by more than chance and ordinary traffic explain."""

import math
from collections.abc import Iterator, Sequence
from statistics import median_high

from specrecipe.tune.observe.counts import ACCEPTED, DRAFTS, REQUEST_STEPS, STEPS, EngineCounts

# In the published study, this is the median difference in accepted length between datasets. Uneven traffic can cause as
# much.
_ORDINARY_DIFFERENCE = 0.10
_STANDARD_ERRORS = 4
# The drafts of one request are correlated, so a few long requests tell less than their number of drafts suggests.
_SPREAD_BETWEEN_REQUESTS = 0.2
_DRAFTS_IN_A_REQUEST = 100  # where requests were not counted
_MOST_DRAFTS_IN_A_REQUEST = 2000  # vLLM does not count a request that its client gave up on
_SLOW_STEP, _SIMILAR_BATCH, _ENOUGH_STEPS = 1.3, 0.9, 1000
_ENOUGH_DRAFTS = 1000


def reasons_to_stand_out(own: EngineCounts, group: Sequence[EngineCounts]) -> list[str]:
    """`group` holds every replica of the same model and proposal length, this one too."""
    return [*_silent(own, group), *_acceptance(own, group), *_slow(own, group)]


def _silent(own: EngineCounts, group: Sequence[EngineCounts]) -> Iterator[str]:
    if not own.drafts and own.values.get(REQUEST_STEPS, 0) >= _ENOUGH_STEPS and any(each.drafts for each in group):
        yield "It decodes without drafting, and other replicas draft."
    elif own.drafts >= 1 and own.values.get(REQUEST_STEPS, 0) >= _ENOUGH_STEPS and (batch := own.figures.batch_size):
        # A schedule may stop drafting in large batches, so only replicas that are as busy count.
        peers = [each.figures for each in group if (each.figures.batch_size or 0) >= _SIMILAR_BATCH * batch]
        share, usual = own.figures.drafting_share or 0, median_high(each.drafting_share or 0 for each in peers)
        if share < usual / 2:
            yield f"It drafts in {share:.0%} of its steps, against {usual:.0%} on replicas that are at least as busy."


def _acceptance(own: EngineCounts, group: Sequence[EngineCounts]) -> Iterator[str]:
    """Compare with the median replica, or the better of two. Under a schedule, only the first position counts."""
    if not own.drafts:
        return
    drafting = [each for each in group if each.drafts]
    first_only = any(each.drafts_vary or each.trims_verification for each in drafting)

    def length(counts: EngineCounts) -> float:
        return 1 + (counts.acceptance[0] if first_only and counts.acceptance else counts.ratio(ACCEPTED, DRAFTS) or 0)

    # A replica that has only just started must not be the reference.
    busiest = max(each.drafts for each in drafting)
    peers = [each for each in drafting if each.drafts >= min(_ENOUGH_DRAFTS, busiest / 10)]
    usual = sorted(peers, key=length)[len(peers) // 2]
    curve = usual.acceptance[: 1 if first_only else None]
    noise = math.hypot(*(_standard_error(each, curve, length(usual)) for each in (own, usual)))
    if abs(length(own) - length(usual)) > max(_ORDINARY_DIFFERENCE * length(usual), _STANDARD_ERRORS * noise):
        if first_only:
            rate, usual_rate = length(own) - 1, length(usual) - 1
            yield f"It accepts {rate:.0%} of first draft tokens, against {usual_rate:.0%} for a typical replica."
        else:
            yield f"Its accepted length is {length(own):.2f}, against {length(usual):.2f} for a typical replica."
        if length(own) > length(usual):
            yield "It may be repeating itself, or it may be the only healthy one."


def _standard_error(counts: EngineCounts, curve: Sequence[float], length: float) -> float:
    """The standard error of the accepted length for a healthy replica with this curve and these counts."""
    squares = sum((2 * position + 1) * rate for position, rate in enumerate(curve))
    variance = max(squares - (length - 1) ** 2, 0) if curve else length**2
    requests = counts.drafts / _DRAFTS_IN_A_REQUEST if counts.requests is None else counts.requests
    requests = max(requests, counts.drafts / _MOST_DRAFTS_IN_A_REQUEST)
    return math.sqrt(variance / counts.drafts + (_SPREAD_BETWEEN_REQUESTS * length) ** 2 / max(requests, 1))


def _slow(own: EngineCounts, group: Sequence[EngineCounts]) -> Iterator[str]:
    """Compare step times.

    A slow replica builds up a larger batch, so if no other is as busy, their times are scaled up to its load.
    """
    if not (mine := _step(own)):
        return
    steps = list(filter(None, (_step(each) for each in group if each is not own)))
    times = [time for time, *work in steps if all(a >= _SIMILAR_BATCH * b for a, b in zip(work, mine[1:], strict=True))]
    if times and mine[0] > _SLOW_STEP * (usual := median_high(times)):
        yield f"A step takes {mine[0]:.1f} ms, against {usual:.1f} ms on replicas that are at least as busy."
    elif steps and not times:
        scaled = [time * max(b / a for a, b in zip(work, mine[1:], strict=True)) for time, *work in steps]
        if mine[0] > _SLOW_STEP * (most := median_high(scaled)):
            yield f"A step takes {mine[0]:.1f} ms. At its load, the other replicas would take at most {most:.1f} ms."


def _step(counts: EngineCounts) -> tuple[float, float, float] | None:
    """Return the time of a mean step, its number of requests, and the number of tokens that it verifies."""
    figures = counts.figures
    if not (figures.step_time_ms and figures.batch_size and counts.values[STEPS] >= _ENOUGH_STEPS):
        return None
    drafted = (figures.mean_draft_length or 0) * (figures.drafting_share or 0)
    return figures.step_time_ms, figures.batch_size, figures.batch_size * (1 + drafted)
