"""What a report says, whatever its form."""

import math
from collections.abc import Iterator

from specrecipe.base.intervals import Estimate, quotient
from specrecipe.base.result import Level, Result
from specrecipe.base.summary import FIGURES, HEADLINES
from specrecipe.recipe.gpus import CPU
from specrecipe.report.advice import advice_section
from specrecipe.report.comparison import Comparison, Entry, setting_of, unlike_conditions
from specrecipe.report.document import Chapter, Document, Table
from specrecipe.report.figures import accepted_length_ratio, as_factor, as_gain, as_number, speed_of

_FIGURES = ("tokens_per_second", "time_to_first_token_ms", "time_per_token_ms", "accepted_length")


def document_of(comparison: Comparison) -> Document:
    first = comparison.entries[0].result
    sections = [*_verdicts(comparison)]
    sections += [advice_section(run, prefix, is_ours=not comparison.credit) for prefix, run in comparison.runs]
    sections += _gains(comparison)
    sections += [_level_section(comparison, level) for level in comparison.levels if comparison.at(level)]
    for heading, bullets in (("Left out", _left_out(comparison)), ("Notes", _notes(comparison))):
        sections += [Chapter(heading, bullets=lines)] if (lines := list(bullets)) else []
    models = dict.fromkeys(entry.result.deployment.model for entry in comparison.entries)
    subtitle = comparison.credit or _conditions(first, comparison.has_intervals)
    return Document(f"Speculative decoding: {', '.join(models)}", subtitle, sections)


def _conditions(result: Result, has_intervals: bool) -> str:
    deployment, load = result.deployment, result.load
    hardware = f"{_gpus(result)} × {deployment.gpu}" if _gpus(result) else "a CPU"
    brackets = " Brackets hold 95% intervals." if has_intervals else ""
    return (
        f"vLLM {deployment.version}, recipe for {hardware}. Workload {load.workload}, answers of up to "
        f"{load.max_tokens} tokens.{brackets}"
    )


def _verdicts(comparison: Comparison) -> Iterator[Chapter]:
    """The verdicts come first, since a server that failed must not be deployed however fast it is."""
    results = [entry.result for entry in comparison.entries]
    # A tuning run's trials need no list while all is well.
    if comparison.credit or (comparison.runs and not any(each.problems or each.unjudged for each in results)):
        return
    rows, reasons = [], []
    for entry in comparison.entries:
        result = entry.result
        names = (
            ", ".join(dict.fromkeys(c.name for c in checks)) or "-" for checks in (result.problems, result.unjudged)
        )
        rows.append([entry.name, HEADLINES[result.verdict], *names])
        reasons += [f"{entry.name} did not pass {check.title}: {check.message}" for check in result.problems]
        reasons += [f"{entry.name}, {check.title}: {check.message}" for check in result.unjudged]
    table = Table(["Run", "Verdict", "Did not pass", "Not judged"], rows).without_empty_columns()
    yield Chapter("Verdicts", table=table, bullets=reasons)


def _marked_name(entry: Entry) -> str:
    return entry.name if entry.result.verdict == "pass" else f"{entry.name} ({HEADLINES[entry.result.verdict]})"


def _cost(comparison: Comparison, entry: Entry, level: Level) -> str:
    """The cost of a million output tokens, if the server is kept at this load."""
    speed, price, gpus = level.tokens_per_second, comparison.gpu_hour_price, _gpus(entry.result)
    if not (price and gpus and speed and speed.low > 0):
        return "-"
    value, low, high = (price * gpus / 3600 * 1e6 / each for each in (speed.value, speed.high, speed.low))
    digits = max(2, 2 - math.floor(math.log10(max(value, 1e-9))))
    return f"{value:.{digits}f}" + (f" ({low:.{digits}f} to {high:.{digits}f})" if low < high else "")


def _gpus(result: Result) -> int:
    deployment = result.deployment
    return 0 if deployment.gpu == CPU else math.prod(size for key, size in deployment.layout.items() if key != "nodes")


def _level_section(comparison: Comparison, concurrency: int) -> Chapter:
    found = comparison.at(concurrency)
    rows = [
        [
            _marked_name(entry),
            as_factor(comparison.speedup(entry, level)),
            *(as_number(getattr(level, name)) for name in _FIGURES),
            _cost(comparison, entry, level),
        ]
        for entry, level in found
    ]
    marked = frozenset(row for row, (entry, _) in enumerate(found) if entry.recommended)
    table = Table(
        ["Setting", "Speedup", *(FIGURES[name] for name in _FIGURES), "Cost of 1M output tokens"], rows, marked
    )
    return Chapter(comparison.level_name(concurrency), table=table.without_empty_columns(), concurrency=concurrency)


def _gains(comparison: Comparison) -> list[Chapter]:
    """Compare each speculative result with the first one."""
    rivals = [entry for entry in comparison.entries if entry.speculates and entry.compared and not entry.failure]
    rows = [
        [_marked_name(entry), comparison.level_names.get(new.concurrency, str(new.concurrency)), *map(as_gain, ratios)]
        for entry in rivals[1:]
        for new in entry.result.levels
        if (old := rivals[0].result.level(new.concurrency))
        for ratios in [(accepted_length_ratio(new, old), _speed_ratio(comparison, entry, new, rivals[0], old))]
    ]
    if not rows:
        return []
    table = Table(["Setting", "Load" if comparison.level_names else "Concurrency", "Accepted length", "Speed"], rows)
    unequal = len({setting_of(entry.result) for entry in rivals}) > 1
    caution = ["The lengths differ, and a longer proposal raises accepted length by itself."] if unequal else []
    return [Chapter(f"Gain over {_marked_name(rivals[0])}", paragraphs=caution, table=table)]


def _speed_ratio(comparison: Comparison, entry: Entry, new: Level, reference: Entry, old: Level) -> Estimate | None:
    """Trials that ran side by side may have had different nodes, so each is compared with its own baseline."""
    baselines = (entry.baseline, reference.baseline)
    if entry.baseline is not reference.baseline and any(
        all(any(each is own for own in run.baselines) for each in baselines) for _, run in comparison.runs
    ):
        return quotient(comparison.speedup(entry, new), comparison.speedup(reference, old))
    return quotient(speed_of(new, comparison.objective), speed_of(old, comparison.objective))


def _left_out(comparison: Comparison) -> Iterator[str]:
    yield from (f"{entry.name} failed. {entry.failure}" for entry in comparison.entries if entry.failure)
    for prefix, run in comparison.runs:
        yield from (f"{prefix}Lint rules out {each.what} for {each.candidate}: {each.reason}" for each in run.pruned)


def _notes(comparison: Comparison) -> Iterator[str]:
    first, *_ = entries = comparison.entries
    for entry in entries:
        if unlike := unlike_conditions(entry.result, first.result):
            yield f"{entry.name} was measured under other conditions than the first result: {'; '.join(unlike)}."
        if not entry.failure:
            yield from _doubts(entry)
    if comparison.objective == "time_per_token":
        yield "Speedups and gains in speed are for each user: the inverse of the time per token."
    if price := comparison.gpu_hour_price:
        yield f"Costs are at {price:g} for an hour of each GPU, with the server kept at that load, prompts included."
    if comparison.runs and comparison.has_intervals:
        yield (
            "A recommendation's speedup is estimated from all the trials and allows for noise between launches. "
            "The tables give each launch as measured."
        )
    if any(trial.switched and not trial.failure for _, run in comparison.runs for trial in run.trials):
        yield (
            "The settings marked as switched were measured in one launch, whose length was changed as it ran. Those "
            "that were clearly slower got few prompts, so their figures are rough."
        )


def _doubts(entry: Entry) -> Iterator[str]:
    if any(level.other_traffic for level in entry.result.levels):
        yield f"{entry.name} shared its server with other traffic, so its speed is understated."
    if any(level.client_bound for level in entry.result.levels):
        yield f"{entry.name} was limited by the client's speed, so its speed is understated."
