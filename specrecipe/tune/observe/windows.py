"""Match the readings that come from one engine, to find what each replica counted over which time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from specrecipe.lint.formats import some_of
from specrecipe.report.names import numbered
from specrecipe.tune.observe.counts import GENERATED, EngineCounts
from specrecipe.tune.observe.pages import EngineReading, Labels

History = list[EngineReading]
"""The readings of one engine, the oldest first."""

_POD_LABELS = ("pod", "kubernetes_pod_name", "pod_name", "instance", "ReplicaId")


@dataclass(frozen=True)
class Window:
    """What one replica counted. Each data-parallel engine is a replica, so a healthy one cannot hide a faulty one."""

    name: str
    model: str | None
    counts: EngineCounts
    since_start: bool
    is_stalled: bool


def windows_of(
    saved: Sequence[EngineReading], live: Sequence[EngineReading], *, separate: bool = False
) -> tuple[list[Window], list[str]]:
    """The replicas, and notes on how the readings were understood."""
    notes: list[str] = []
    if separate:
        histories = [*([reading] for reading in saved), *_by_address(live)]
    else:
        histories, notes = _matched(saved, _by_address(live))
    runs = [_last_run(history) for history in histories]
    windows = []
    for name, history, run in zip(_names(runs), histories, runs, strict=True):
        if len(run) < len(history):
            notes.append(
                f"The counters of {name} started again between its readings, so the earlier ones are left out. "
                "The server restarted, or a load balancer answered from another replica."
            )
        counts = run[-1].counts.since(run[0].counts) if len(run) > 1 else run[-1].counts
        windows.append(Window(name, dict(run[-1].labels).get("model_name"), counts, len(run) == 1, _is_stalled(run)))
    return windows, notes


def _is_stalled(run: History) -> bool:
    """Two pages with one timestamp are a single scrape."""
    first, last = run[0], run[-1]
    are_apart = len(run) > 1 and (first.time is None or first.time != last.time)
    return are_apart and all(each.counts.running for each in run) and _progress(first.counts) == _progress(last.counts)


def _matched(saved: Sequence[EngineReading], served: list[History]) -> tuple[list[History], list[str]]:
    """Join each saved reading to later readings of its engine, saved or live. Two URLs are always two servers."""
    histories = _saved_histories(saved)
    unmatched = list(histories)
    for history in served:
        if earlier := next((each for each in unmatched if _same_engine(each[-1], history[0])), None):
            unmatched.remove(earlier)
            earlier += history
        else:
            histories.append(history)
    if unmatched and (pairs := _before_and_after(histories)):
        sources = some_of([each.source for each in pairs[0]])
        return pairs, [
            f"{sources} do not say which server they are from. The counters only grew, so "
            "they are taken as readings of one server. If they are replicas, add --separate."
        ]
    nameless = {history[-1].source for history in histories if not _pod(history[-1])}
    if len(nameless) > 1 and any(len(history) == 1 and not _pod(history[0]) for history in unmatched):
        return histories, [
            "Readings are taken as different replicas unless they share a start time and their counters only grew. If "
            "one of them is from before a restart, leave it out."
        ]
    return histories, []


def _saved_histories(readings: Sequence[EngineReading]) -> list[History]:
    histories: list[History] = []
    for reading in readings:
        if history := next((each for each in histories if _same_engine(each[-1], reading)), None):
            history.append(reading)
        else:
            histories.append([reading])
    return [_in_order(history) for history in histories]


def _in_order(history: History) -> History:
    """Sort by time where the readings show it, because a shell lists after.txt ahead of before.txt."""
    if all(reading.time for reading in history):
        return sorted(history, key=lambda reading: reading.time or 0)
    for mark in history[0].start_marks:
        if all(mark in reading.start_marks for reading in history):
            return sorted(history, key=lambda reading: (reading.start_marks[mark], *_progress(reading.counts)))
    return history


def _progress(counts: EngineCounts) -> tuple[float, float]:
    return counts.drafts, counts.values.get(GENERATED, 0)


def _same_engine(a: EngineReading, b: EngineReading) -> bool:
    if a.labels != b.labels:
        return False
    return bool(_pod(a)) or (_same_start(a, b) is True and (a.counts.follows(b.counts) or b.counts.follows(a.counts)))


def _same_start(a: EngineReading, b: EngineReading) -> bool | None:
    """None where the pages do not say."""
    shared = a.start_marks.keys() & b.start_marks.keys()
    return all(a.start_marks[name] == b.start_marks[name] for name in shared) if shared else None


def _before_and_after(histories: list[History]) -> list[History] | None:
    """Treat pages that do not identify their server as readings of one server, if each could follow the last."""
    pages: dict[str, list[EngineReading]] = {}
    for reading in (reading for history in histories for reading in history):
        pages.setdefault(reading.source, []).append(reading)
    if len(pages) < 2 or any(len(history) > 1 for history in histories):
        return None
    by_labels: dict[Labels, History] = {}
    for reading in (reading for page in pages.values() for reading in page):
        by_labels.setdefault(reading.labels, []).append(reading)
    runs = list(by_labels.values())
    steps = [step for run in runs for step in pairwise(run)]
    follow = all(_same_start(a, b) is None and b.counts.follows(a.counts) for a, b in steps)
    grew = any(a.counts != b.counts for a, b in steps)
    return runs if follow and grew and all(len(run) == len(pages) for run in runs) else None


def _by_address(live: Sequence[EngineReading]) -> list[History]:
    histories: dict[tuple[str, Labels], History] = {}
    for reading in live:
        histories.setdefault((reading.source, reading.labels), []).append(reading)
    return list(histories.values())


def _last_run(history: History) -> History:
    """The readings since the last restart."""
    for at in range(len(history) - 1, 0, -1):
        earlier, later = history[at - 1 : at + 1]
        if _same_start(earlier, later) is False or not later.counts.follows(earlier.counts):
            return history[at:]
    return history


def _pod(reading: EngineReading) -> str | None:
    labels = dict(reading.labels)
    return next(filter(None, map(labels.get, _POD_LABELS)), None)


def _names(runs: list[History]) -> list[str]:
    servers = [_pod(run[-1]) or " to ".join(dict.fromkeys([run[0].source, run[-1].source])) for run in runs]
    namesakes: dict[str, list[Labels]] = {}
    for server, run in zip(servers, runs, strict=True):
        namesakes.setdefault(server, []).append(run[-1].labels)
    shared = {server: frozenset.intersection(*labels) for server, labels in namesakes.items()}
    names = [
        " ".join([server, *(f"{key} {value}" for key, value in sorted(run[-1].labels - shared[server]))])
        for server, run in zip(servers, runs, strict=True)
    ]
    return numbered(names)
