"""Which readings are of one engine, and so what each replica counted over which time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specrecipe.report.names import numbered
from specrecipe.tune.observe.counts import GENERATED, EngineCounts
from specrecipe.tune.observe.pages import EngineReading

_POD_LABELS = ("pod", "kubernetes_pod_name", "pod_name", "instance", "ReplicaId")


@dataclass(frozen=True)
class Window:
    """Each data-parallel engine counts as a replica, so that a healthy one cannot hide a sick one."""

    name: str
    model: str | None
    counts: EngineCounts
    since_start: bool


def windows_of(
    saved: Sequence[EngineReading], live: Sequence[EngineReading], *, separate: bool = False
) -> tuple[list[Window], list[str]]:
    """The replicas, and notes on how the readings were understood."""
    notes = []
    histories = [[reading] for reading in saved] if separate else _histories(saved)
    if not separate and (guessed := _before_and_after(histories)):
        histories = guessed
        notes.append(
            f"{saved[0].source} and {saved[-1].source} do not say which server they are from. Every counter grew, so "
            "they are taken as two readings of one server. If they are two replicas, add --separate."
        )
    elif not separate and len({each.source for each in saved if not (each.start_marks or _pod(each))}) > 1:
        notes.append("Readings that do not say which server they are from are taken as different replicas.")
    for served in _by_address(live):
        earlier = next((each for each in histories if each[-1] not in live and _same_engine(each[-1], served[0])), None)
        if earlier and not separate:
            earlier += served
        else:
            histories.append(served)
    windows = []
    for name, history in zip(_names([history[-1] for history in histories]), histories, strict=True):
        run = _last_run(history)
        if len(run) < len(history):
            notes.append(
                f"The counters of {name} started again between its readings, so the earlier ones are left out. "
                "The server restarted, or a load balancer answered from another replica."
            )
        counts = run[-1].counts.since(run[0].counts) if len(run) > 1 else run[-1].counts
        windows.append(Window(name, dict(run[-1].labels).get("model_name"), counts, since_start=len(run) == 1))
    return windows, notes


def _histories(readings: Sequence[EngineReading]) -> list[list[EngineReading]]:
    """Each is in the order of time, since a shell lists after.txt ahead of before.txt."""
    histories: list[list[EngineReading]] = []
    for reading in readings:
        history = next((each for each in histories if _same_engine(each[-1], reading)), None)
        if history:
            history.append(reading)
        else:
            histories.append([reading])
    return [_in_order(history) for history in histories]


def _in_order(history: list[EngineReading]) -> list[EngineReading]:
    if all(reading.time for reading in history):
        return sorted(history, key=lambda reading: reading.time or 0)
    if not all(reading.start_marks for reading in history):
        return history
    return sorted(history, key=lambda each: (_restarts_before(each, history), *_progress(each.counts)))


def _restarts_before(reading: EngineReading, history: list[EngineReading]) -> bool:
    return any(
        other.start_marks.get(name, start) < start for other in history for name, start in reading.start_marks.items()
    )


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


def _before_and_after(histories: list[list[EngineReading]]) -> list[list[EngineReading]] | None:
    """Two pages with nothing to tell their servers by, where the second could follow the first."""
    pages: dict[str, list[EngineReading]] = {}
    for reading in (reading for history in histories for reading in history):
        pages.setdefault(reading.source, []).append(reading)
    if len(pages) != 2 or any(len(history) > 1 for history in histories):
        return None
    first, second = pages.values()
    pairs = [[a, b] for a in first for b in second if a.labels == b.labels and _same_start(a, b) is None]
    grew = all(b.counts.follows(a.counts) for a, b in pairs) and any(a.counts != b.counts for a, b in pairs)
    return pairs if grew and len(pairs) == len(first) == len(second) else None


def _by_address(live: Sequence[EngineReading]) -> Iterator[list[EngineReading]]:
    for engine in dict.fromkeys((reading.source, reading.labels) for reading in live):
        yield [reading for reading in live if (reading.source, reading.labels) == engine]


def _last_run(history: list[EngineReading]) -> list[EngineReading]:
    """The readings since the last restart."""
    for at in range(len(history) - 1, 0, -1):
        earlier, later = history[at - 1 : at + 1]
        if _same_start(earlier, later) is False or not later.counts.follows(earlier.counts):
            return history[at:]
    return history


def _pod(reading: EngineReading) -> str | None:
    labels = dict(reading.labels)
    return next(filter(None, map(labels.get, _POD_LABELS)), None)


def _names(readings: list[EngineReading]) -> list[str]:
    servers = [_pod(reading) or reading.source for reading in readings]
    engines, names = Counter(servers), []
    for server, reading in zip(servers, readings, strict=True):
        engine = dict(reading.labels).get("engine")
        names.append(f"{server} engine {engine}" if engine and engines[server] > 1 else server)
    return numbered(names)
