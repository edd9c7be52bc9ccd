"""What a run reports as it goes."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TextIO


@dataclass(frozen=True)
class Stage:
    """A step begins, such as starting the server or warming up."""

    text: str


@dataclass(frozen=True)
class Progress:
    """`done` of the current step's `total` have finished."""

    done: int
    total: int
    what: str = "Requests"
    detail: str = ""


@dataclass(frozen=True)
class Note:
    """A line that should stay on the screen."""

    text: str


Event = Stage | Progress | Note
OnEvent = Callable[[Event], None]
_SECONDS_BETWEEN_LINES = 5


def ignore(event: Event) -> None:
    """The listener for callers that want no progress."""


class PlainLog:
    """Prints events as lines, which read the same in a file and in a pod's log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._printed: Event | None = None
        self._printed_at = 0.0

    def __call__(self, event: Event) -> None:
        last, waited = self._printed, time.monotonic() - self._printed_at
        left = ""
        if isinstance(event, Progress) and isinstance(last, Progress) and last.what == event.what:
            if event.done < event.total and waited < _SECONDS_BETWEEN_LINES:
                return
            if last.done < event.done < event.total:
                seconds = waited / (event.done - last.done) * (event.total - event.done)
                left = f", {timedelta(seconds=round(seconds))} left"
        elif isinstance(event, Progress) and isinstance(last, Stage) and waited < _SECONDS_BETWEEN_LINES:
            return
        self._printed, self._printed_at = event, time.monotonic()
        print(line_of(event) + left, file=self._stream, flush=True)


def line_of(event: Event) -> str:
    """The event as a line of the Job's log, which `event_from_line` reads back."""
    if isinstance(event, Progress):
        return f"    {event.what}: {event.done} of {event.total}" + (f", {event.detail}" if event.detail else "")
    return f"--- {event.text}" if isinstance(event, Stage) else f"note: {event.text}"


def event_from_line(line: str) -> Event | None:
    line = line.rstrip()
    if counts := re.match(r"    (\w[^:]*): (\d+) of (\d+)", line):
        return Progress(int(counts[2]), int(counts[3]), counts[1])
    if line.startswith("--- "):
        return Stage(line.removeprefix("--- "))
    return Note(line.removeprefix("note: ")) if line.startswith("note: ") else None
