"""Progress as plain lines, which read the same in a terminal and in a pod's log."""

import time
from collections.abc import Callable
from datetime import timedelta

SECONDS_BETWEEN_LINES = 10

Say = Callable[[str], None]


class Progress:
    def __init__(self, say: Say, what: str, total: int, done: int = 0) -> None:
        self._say = say
        self._what = what
        self._total = total
        self._done = self._done_at_start = done
        self._started = self._last_said = time.monotonic()
        say(f"{what}: {done} of {total}")

    def advance(self, detail: str = "") -> None:
        self._done += 1
        now = time.monotonic()
        if now - self._last_said < SECONDS_BETWEEN_LINES and self._done < self._total:
            return
        self._last_said = now
        pace = (now - self._started) / (self._done - self._done_at_start)
        left = timedelta(seconds=round(pace * (self._total - self._done)))
        parts = [f"{self._what}: {self._done} of {self._total}", detail, f"{left} left" if left else ""]
        self._say(", ".join(filter(None, parts)))
