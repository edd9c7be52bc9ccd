"""What a run reports as it goes."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TextIO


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


class PlainLog:
    """Prints events as lines, with progress at most every few seconds."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._printed_at = 0.0

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Progress) or time.monotonic() - self._printed_at > 3:
            self._printed_at = time.monotonic()
            print(line_of(event), file=self._stream, flush=True)


def line_of(event: Event) -> str:
    """The event as a line of the Job's log, which `event_from_line` reads back."""
    if isinstance(event, Progress):
        return f"    {event.done}/{event.total} requests"
    return f"--- {event.text}" if isinstance(event, Stage) else f"note: {event.text}"


def event_from_line(line: str) -> Event | None:
    line = line.rstrip()
    if counts := re.fullmatch(r"    (\d+)/(\d+) requests", line):
        return Progress(int(counts[1]), int(counts[2]))
    if line.startswith("--- "):
        return Stage(line.removeprefix("--- "))
    return Note(line.removeprefix("note: ")) if line.startswith("note: ") else None
