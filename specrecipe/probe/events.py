"""What a run reports as it goes."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """A step begins, such as starting the server or warming up."""

    text: str


@dataclass(frozen=True)
class Progress:
    """`done` of the current step's `total` requests have finished."""

    done: int
    total: int


@dataclass(frozen=True)
class Note:
    """A line that should stay on the screen."""

    text: str


Event = Stage | Progress | Note
OnEvent = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener for callers that want no progress."""
