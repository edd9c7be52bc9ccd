"""What a report says of observed servers."""

from collections.abc import Iterator

from specrecipe.report.comparison import Comparison
from specrecipe.report.contents import document_of
from specrecipe.report.document import Chapter, Document, Table
from specrecipe.report.observation import Observation, ObservedFigures, ObservedGroup

_SUBTITLE = "From the servers' own counters, with no load added."
_NO_BASELINE = (
    "Counters cannot show whether speculation is faster than no speculation. That needs a baseline, which "
    "`specrecipe smoke` and `specrecipe tune` measure."
)
_NO_COST = "No cost is shown for observed servers, because counters give neither their GPUs nor their top speed."
_SUSPECT = "If it gets the same traffic as the others, test it and one of them with `specrecipe smoke --url`."


def whole_document(comparison: Comparison) -> Document:
    """The measured results, and then the observations."""
    observations = comparison.observations
    is_alone = len(observations) == 1 and not comparison.entries
    chapters = [
        chapter
        for name, observation in observations.items()
        for chapter in _chapters(observation, "" if is_alone else f"{name}: ", bool(comparison.gpu_hour_price))
    ]
    if comparison.entries:
        measured = document_of(comparison)
        return Document(measured.title, measured.subtitle, measured.sections + chapters)
    models = dict.fromkeys(group.model for each in observations.values() for group in each.groups if group.model)
    return Document(f"Observed servers: {', '.join(models)}".removesuffix(": "), _SUBTITLE, chapters)


def _chapters(observation: Observation, prefix: str, wants_cost: bool) -> Iterator[Chapter]:
    groups, replicas = observation.groups, observation.replicas
    rows: list[tuple[str, ObservedFigures]] = [
        (f"{replica.name} (stands out)" if replica.stands_out else replica.name, replica) for replica in replicas
    ]
    if len(replicas) > len(groups):
        rows += [(f"All{_of_group(group, observation)}", group) for group in groups]
    yield Chapter(f"{prefix}Replicas", paragraphs=[_period(observation)], table=_figures_table(rows))
    if curves := [(name, each.acceptance_by_position) for name, each in rows if each.acceptance_by_position]:
        yield Chapter(f"{prefix}Acceptance by position", table=_positions_table(curves))
    if unusual := [f"{each.name}: {' '.join(each.reasons)}" for each in replicas if each.stands_out]:
        yield Chapter(f"{prefix}Replicas that stand out", bullets=[f"{line} {_SUSPECT}" for line in unusual])
    yield Chapter(f"{prefix}Notes", bullets=[*observation.notes, *[_NO_COST] * wants_cost, _NO_BASELINE])
    for group in groups:
        lead, stop, rest = group.advice.partition(". ")
        heading = f"{prefix}Advice{_of_group(group, observation)}"
        yield Chapter(heading, lead=lead + stop.strip(), paragraphs=[rest] if rest else [])


def _of_group(group: ObservedGroup, observation: Observation) -> str:
    if len(observation.groups) == 1:
        return ""
    setting = "no speculation" if group.drafts is None else f"length {group.proposal_length or 'unknown'}"
    return f" ({', '.join(filter(None, [group.model, setting]))})"


def _period(observation: Observation) -> str:
    from_start = [replica.name for replica in observation.replicas if replica.since_start]
    if len(from_start) == len(observation.replicas):
        return "The figures count from each server's start."
    exception = f" Those of {', '.join(from_start)} count from the server's start." if from_start else ""
    return f"The figures are for the time between each server's first and last readings.{exception}"


def _figures_table(rows: list[tuple[str, ObservedFigures]]) -> Table:
    columns = {
        "Proposal length": ("proposal_length", "d"),
        "Drafts": ("drafts", ",d"),
        "Accepted length": ("accepted_length", ".2f"),
        "Batch size": ("batch_size", ".1f"),
        "Step time (ms)": ("step_time_ms", ",.1f"),
    }
    cells = [[name, *(_cell(getattr(each, field), form) for field, form in columns.values())] for name, each in rows]
    return Table(["Replica", *columns], cells)


def _positions_table(curves: list[tuple[str, list[float]]]) -> Table:
    longest = max(len(curve) for _, curve in curves)
    cells = [[name, *(f"{rate:.0%}" for rate in curve), *"-" * (longest - len(curve))] for name, curve in curves]
    return Table(["Replica", *map(str, range(1, longest + 1))], cells)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
