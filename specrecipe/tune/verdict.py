"""Which settings may be recommended, and the launch that is still needed before one is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specrecipe.tune.drift import SUDDEN_CHANGE
from specrecipe.tune.ranking import TIE, Z_95, Standing, standings, winner
from specrecipe.tune.sweep import Lengths, Sweep


@dataclass(frozen=True)
class FurtherLaunch:
    drafter: str
    lengths: Lengths | None
    """None means that the baseline of the drafter's lane must be launched again."""


def beyond_drift(field: Sequence[Standing]) -> list[Standing]:
    """Keep speculation off, which is first in `field`, and the settings whose gain drift cannot explain."""
    off, *others = field
    return [off, *(each for each in others if each.overall() > each.drift.most_gain + TIE * each.lead_error(off))]


def further_launch(sweeps: Mapping[str, Sweep], *, confirm: bool = True) -> FurtherLaunch | None:
    """Return the launch that is still needed, if any.

    First the best setting needs its own launch, if it was measured only by switching. Then the baseline is repeated, if
    drift could change the outcome.
    """
    off, *others = standings(sweeps)
    # A machine that slows down can hide a real gain, just as one that speeds up can fake one.
    others = [each for each in others if each.overall() > (0 if each.drift.is_measured else -each.drift.most_gain)]
    while others:
        best = winner(others)
        assert best.drafter is not None
        if confirm and not best.was_launched:
            return FurtherLaunch(best.drafter, best.lengths)
        explicable = max(best.drift.most_gain + Z_95 * best.lead_error(off), SUDDEN_CHANGE)
        if not best.drift.is_measured and best.overall() < explicable:
            return FurtherLaunch(best.drafter, None)
        if best in beyond_drift([off, best]):
            break
        others.remove(best)
    return None


def recommendable(field: Sequence[Standing], *, confirm: bool = True) -> list[Standing]:
    return [each for each in beyond_drift(field) if each.was_launched or not confirm]
