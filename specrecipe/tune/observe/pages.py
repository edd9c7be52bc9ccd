"""Read /metrics text, as vLLM serves it or as Prometheus federates it, into one reading for each engine."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from specrecipe.base.errors import InputError
from specrecipe.tune.observe.counts import (
    ACCEPTED,
    ACCEPTED_AT,
    BY_POSITION,
    COUNTERS,
    DRAFTS,
    GENERATED,
    PROPOSED,
    REQUEST_STEP_SECONDS,
    REQUEST_STEPS,
    CounterKey,
    EngineCounts,
)

Labels = frozenset[tuple[str, str]]

_RUNNING = "num_requests_running"
_PROCESS_START = "process_start_time_seconds"
_START_MARKS = (f"{DRAFTS}_created", f"{GENERATED}_created", _PROCESS_START)
_FORMER_NAMES = {
    "time_per_output_token_seconds_count": REQUEST_STEPS,
    "time_per_output_token_seconds_sum": REQUEST_STEP_SECONDS,
}
_WANTED = {*COUNTERS, *BY_POSITION, *_START_MARKS, *_FORMER_NAMES, _RUNNING}
# Ray Serve adds a prefix, and some collectors turn the colon into an underscore.
_NAME = re.compile(rf"(?:ray_)?vllm[:_](\w+?)(?:_total)?(?![\w:])|({_PROCESS_START})\b")
_WITHIN_AN_ENGINE = ("position", "finished_reason")
_SAVE_AGAIN = "Save the whole page again, with a command such as: curl -s http://HOST:8000/metrics > metrics.txt"


@dataclass(frozen=True)
class EngineReading:
    source: str
    labels: Labels
    counts: EngineCounts
    start_marks: dict[str, float]
    """Times that stay the same for as long as the server runs. With several API processes there are none."""
    time: float | None
    """The time of the reading. Only pages from Prometheus have it."""


def readings_in(text: str, source: str) -> list[EngineReading]:
    """Pages that were appended to one file are read one by one."""
    pages = list(_pages(text, source))
    readings = [
        reading
        for number, page in enumerate(pages, 1)
        for reading in _engines(page, f"{source} (page {number})" if len(pages) > 1 else source)
    ]
    if not readings:
        remedy = "It must be the text of a vLLM server's /metrics page. With --disable-log-stats, vLLM counts nothing."
        raise InputError(f"{source} has none of vLLM's counters in Prometheus's text format.", remedy)
    return readings


def _pages(text: str, source: str) -> Iterator[list[Sample]]:
    """Split the text into pages. A series that appears again starts the next page."""
    page: dict[tuple[str, Labels], Sample] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        match = _NAME.match(line)
        if match and (name := match[1] or match[2]) in _WANTED:
            sample = _sample(line, f"Line {number} of {source}")._replace(name=name)
            series = (name, frozenset(sample.labels.items()))
            if series in page:
                yield list(page.values())
                page = {}
            page[series] = sample
    yield list(page.values())


def _sample(line: str, where: str) -> Sample:
    try:
        ((sample,),) = (family.samples for family in text_string_to_metric_families(line))
        if "_per_pos" in sample.name:
            sample.labels["position"] = str(int(sample.labels["position"]))
        if 0 <= sample.value < 1e18:
            return sample
    except (ValueError, KeyError, IndexError):
        pass
    raise InputError(f"{where} is not a counter with its labels and its value.", _SAVE_AGAIN)


def _engines(page: list[Sample], source: str) -> Iterator[EngineReading]:
    by_engine: dict[Labels, list[Sample]] = defaultdict(list)
    for sample in page:
        by_engine[frozenset(pair for pair in sample.labels.items() if pair[0] not in _WITHIN_AN_ENGINE)].append(sample)
    starts = {
        labels: each.value for labels, found in by_engine.items() for each in found if each.name == _PROCESS_START
    }
    for labels, samples in by_engine.items():
        values = _totals(samples)
        # The process's series has the labels that Prometheus added, and none of vLLM's own.
        marks = next(({_PROCESS_START: start} for own, start in starts.items() if own <= labels), {})
        marks |= {name: values.pop(name) for name in _START_MARKS if name in values}
        running = values.pop(_RUNNING, 0)
        if values:
            time = max((float(sample.timestamp) for sample in samples if sample.timestamp), default=None)
            yield EngineReading(source, labels, _checked(EngineCounts(values, running), source), marks, time)


def _totals(samples: list[Sample]) -> dict[CounterKey, float]:
    values: dict[CounterKey, float] = defaultdict(float)
    for sample in samples:
        key = (sample.name, int(sample.labels["position"])) if sample.name in BY_POSITION else sample.name
        values[key] += sample.value
    for former, name in _FORMER_NAMES.items():
        if former in values:
            values.setdefault(name, values.pop(former))
    return dict(values)


def _checked(counts: EngineCounts, source: str) -> EngineCounts:
    """Refuse a truncated page, which would look like a shorter proposal or like one that is never accepted."""
    values, positions = counts.values, counts.by_position(ACCEPTED_AT)
    if not counts.speculates:
        if not (positions or ACCEPTED in values or PROPOSED in values):
            return counts
        raise InputError(f"{source} counts draft tokens, but lacks vllm:{DRAFTS}_total.", _SAVE_AGAIN)
    if not positions and ACCEPTED not in values:
        raise InputError(f"{source} counts drafts, but lacks vllm:{ACCEPTED}_total.", _SAVE_AGAIN)
    accepted = values.get(ACCEPTED, sum(positions))
    # A page from several API processes is not read at one instant.
    slack = 0.02 * counts.drafts + 5
    agree = not positions or (
        all((ACCEPTED_AT, position) in values for position in range(len(positions)))
        and math.isclose(accepted, sum(positions), abs_tol=slack)
        and max(positions) <= counts.drafts + slack
        and values.get(PROPOSED, 0) <= len(positions) * counts.drafts + slack
    )
    if not agree or accepted > values.get(PROPOSED, accepted) + slack:
        message = f"The speculation counters in {source} do not add up, so some lines are missing or were changed."
        raise InputError(message, _SAVE_AGAIN)
    return EngineCounts(values | {ACCEPTED: accepted}, counts.running)
