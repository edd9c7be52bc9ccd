"""What the search knows about one drafter: the lengths it may try, and what each trial measured."""

from collections.abc import Iterable
from dataclasses import dataclass, field

Lengths = tuple[int, ...]
"""A setting: the proposal length at each load, 0 for no drafts. Unequal lengths are a schedule."""


@dataclass(frozen=True)
class Reading:
    """One server at one load."""

    speed: float
    """Anything in proportion to tokens per second."""
    error: float = 0.0
    """The standard error of `speed`, as a fraction of it."""
    acceptance: tuple[float, ...] = ()
    """The share of drafts accepted up to each position, unconditionally."""


Readings = tuple[Reading, ...]
"""One for each load."""


@dataclass
class Sweep:
    lengths: tuple[int, ...]
    """The lengths allowed, in rising order."""
    baseline: Readings
    batch_sizes: tuple[int, ...]
    """The batch that each load gives one engine, in rising order."""
    schedules_allowed: bool = True
    trials: dict[Lengths, Readings | None] = field(default_factory=dict)
    """None marks a setting that crashed or corrupted its output."""

    @property
    def may_schedule(self) -> bool:
        return self.schedules_allowed and len(set(self.batch_sizes)) > 1

    def fixed(self, length: int) -> Lengths:
        return (length,) * len(self.batch_sizes)

    def columns(self, lengths: Iterable[int]) -> list[int]:
        """Where these lengths stand in a row that starts with speculation off."""
        return [(0, *self.lengths).index(length) for length in lengths]

    @property
    def measured(self) -> dict[Lengths, Readings]:
        return {lengths: readings for lengths, readings in self.trials.items() if readings}

    @property
    def measured_fixed(self) -> dict[int, Readings]:
        return {s[0]: readings for s, readings in self.measured.items() if not is_schedule(s)}

    @property
    def failed_fixed(self) -> list[int]:
        return [s[0] for s, readings in self.trials.items() if not readings and not is_schedule(s)]


def is_schedule(lengths: Lengths) -> bool:
    return len(set(lengths)) > 1
