"""Accepted length on recorded answers, and whether it changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from specrecipe.base.intervals import Estimate, jackknife, ratio_of_sums, student_t


@dataclass(frozen=True)
class Tally:
    """What vLLM's counters would say of one response."""

    drafts: int
    accepted: int


def tally(matches: Sequence[bool], proposal_length: int) -> Tally:
    """Replay draft and verify, given where the drafter's best guess is the recorded token.

    A proposal survives exactly as long as it repeats the answer, so one pass over the answer
    tells the fate of them all. Proposals that would run past its end are left out.
    """
    drafts = accepted = place = 0
    while place + proposal_length <= len(matches):
        run = [*matches[place : place + proposal_length], False].index(False)
        drafts, accepted, place = drafts + 1, accepted + run, place + run + 1
    return Tally(drafts, accepted)


def accepted_length(tallies: Sequence[Tally]) -> Estimate:
    """The smoke test's own estimate, in which a response is one observation."""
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
