"""Accepted length on recorded answers, and whether it changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from specrecipe.base.intervals import Estimate, jackknife, ratio_of_sums, student_t
from specrecipe.distill.response import Response


@dataclass(frozen=True)
class Tally:
    """What vLLM's counters would say of one response."""

    drafts: int
    accepted: int


def tally(proposals: Sequence[Sequence[int]], response: Response, proposal_length: int) -> Tally:
    """Replay draft and verify, given the proposal from each of the response's anchors.

    A proposal survives exactly as long as it repeats the answer. Those that would run past its end are left out.
    """
    expected = response.answer[1:]
    drafts = accepted = place = 0
    while place + proposal_length <= len(expected):
        run = agreement(proposals[place], expected[place : place + proposal_length])
        drafts, accepted, place = drafts + 1, accepted + run, place + run + 1
    return Tally(drafts, accepted)


def agreement(proposal: Sequence[int], answer: Sequence[int]) -> int:
    """How many tokens of the proposal are accepted."""
    return [*(drafted == token for drafted, token in zip(proposal, answer, strict=False)), False].index(False)


def accepted_length(tallies: Sequence[Tally]) -> Estimate:
    """The same estimate as in the smoke test. Each response is one observation."""
    estimate = ratio_of_sums((each.accepted, each.drafts) for each in tallies)
    if estimate is None:
        raise ValueError("an interval needs two responses with a proposal")
    return estimate.plus(1)


def gain(before: Sequence[Tally], after: Sequence[Tally]) -> Estimate:
    """The change in accepted length. The jackknife is paired: both drafters face the same responses."""
    rows = [(old.accepted, old.drafts, new.accepted, new.drafts) for old, new in zip(before, after, strict=True)]
    value, error = jackknife(rows, _change)
    spread = student_t(len(rows) - 1) * error
    return Estimate(value=value, low=value - spread, high=value + spread, standard_error=error, count=len(rows))


def _change(old_accepted: float, old_drafts: float, accepted: float, drafts: float) -> float:
    return accepted / drafts - old_accepted / old_drafts
