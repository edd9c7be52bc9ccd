"""A run's events on standard error: a progress bar on a terminal, plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from specrecipe.base.events import Event, Note, OnEvent, PlainLog, Progress, Stage, line_of


@contextmanager
def progress_display() -> Iterator[OnEvent]:
    if not sys.stderr.isatty():
        yield PlainLog(sys.stderr)
        return
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,  # drawing shares a core with the timed streams
    )
    task = display.add_task("", total=None, count="")

    def show(event: Event) -> None:
        nonlocal task
        match event:
            case Stage(text):
                display.remove_task(task)
                task = display.add_task(text, total=None, count="")
            case Progress(done, total):
                display.update(task, completed=done, total=total, count=line_of(event).strip())
            case Note(text):
                display.console.print(text, markup=False, highlight=False)

    with display:
        yield show
