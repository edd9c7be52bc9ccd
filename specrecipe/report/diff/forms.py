"""A fleet's change for a terminal, for a pull request and for programs."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from specrecipe.lint.formats import counted, some_of
from specrecipe.plan.memory import gibibytes
from specrecipe.report.diff.change import ChangedSetting, RecipeChange
from specrecipe.report.diff.fleet import FleetChange
from specrecipe.report.diff.side import Size
from specrecipe.report.document import Chapter, Document, Table
from specrecipe.report.names import printable

FORMAT_VERSION = 1
_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_LONGEST_VALUE = 200


def _as_json(fleet: FleetChange) -> str:
    recipes = [
        {
            "name": each.name,
            "change": each.change,
            "path": each.path,
            **each.rollout._asdict(),
            "before": each.before and asdict(each.before),
            "after": each.after and asdict(each.after),
            "settings": [setting._asdict() for setting in each.settings],
            "objects": each.objects,
            "warnings": [caution._asdict() for caution in each.cautions],
        }
        for each in fleet.recipes
    ]
    whole = {"format": FORMAT_VERSION, "base": fleet.commit, "unchanged": fleet.unchanged, "notes": fleet.notes}
    return json.dumps(whole | {"recipes": recipes}, indent=2) + "\n"


def _as_text(fleet: FleetChange) -> str:
    blocks = [
        [f"{_SIGNS[each.change]} {each.name} is {each.change} ({each.path})", *_lines(each)] for each in fleet.recipes
    ]
    blocks.append([*(f"note: {note}" for note in fleet.notes), *_totals(fleet)])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks) + "\n"


def _lines(recipe: RecipeChange) -> Iterator[str]:
    for setting in recipe.settings:
        before = "" if recipe.change == "added" else f"{_value(setting.before)} -> "
        source = f"  ({setting.source})" if setting.source and recipe.change != "added" else ""
        yield f"    {setting.key}: {before}{_value(setting.after)}{source}"
    yield from (f"  {line}" for line in (recipe.rollout.summary, *_consequences(recipe)))
    yield from (f"  warning: {caution.message}" for caution in recipe.cautions)


def _as_markdown(fleet: FleetChange) -> str:
    from specrecipe.report.markdown import markdown_of

    rows = [
        [
            each.name,
            each.change,
            _yes(each.rollout.restarts),
            _yes(each.rollout.downtime),
            _gpus(each),
            str(len(each.cautions)),
        ]
        for each in fleet.recipes
    ]
    overview = Chapter("Overview", table=Table(["Recipe", "Change", "Restarts", "Down", "GPUs", "Warnings"], rows))
    chapters = [*([overview] if len(rows) > 1 else []), *map(_chapter, fleet.recipes)]
    return markdown_of(Document("What changes for the servers", " ".join([*_totals(fleet), *fleet.notes]), chapters))


def _chapter(recipe: RecipeChange) -> Chapter:
    def row(setting: ChangedSetting) -> list[str]:
        return [setting.key, _value(setting.before), _value(setting.after), setting.source or "-"]

    return Chapter(
        f"{recipe.name} is {recipe.change}",
        lead=recipe.rollout.summary,
        table=Table(["Setting", "Before", "After", "Set in"], list(map(row, recipe.settings)))
        if recipe.settings
        else None,
        bullets=[*(f"Warning: {caution.message}" for caution in recipe.cautions), *_consequences(recipe)],
    )


def _consequences(recipe: RecipeChange) -> Iterator[str]:
    sizes = [size for size in (recipe.before, recipe.after) if size]
    measures: dict[str, Callable[[Size], str]] = {
        "GPUs": _servers,
        "Memory that each GPU must hold": lambda size: _bytes(size.gpu_memory_bytes, "at least "),
        "Memory that each pod requests": lambda size: _bytes(size.pod_memory_bytes),
    }
    for label, measure in measures.items():
        texts = list(map(measure, sizes))
        if len(set(texts)) == len(texts) > 0 and texts != [_bytes(None)] and (recipe.after or label == "GPUs"):
            yield f"{label}: {' -> '.join(texts)}."
    for verb in ("added", "removed") if recipe.change == "changed" else ():
        if objects := [name for name, change in recipe.objects.items() if change == verb]:
            still = ". A plain kubectl apply leaves them in the cluster" * (verb == "removed")
            yield f"Objects {verb}: {', '.join(objects)}{still}."


def _servers(size: Size) -> str:
    most = "" if size.most_servers == size.servers else f" to {size.most_servers}" if size.most_servers else " or more"
    servers = f"{size.servers}{most} server{'s' * (size.servers > 1 or bool(most))}"
    if not size.gpus:
        return f"none, for {servers} on CPUs"
    gpus = f" to {size.most_servers * size.gpus_per_server}" if most and size.most_servers else most
    return f"{size.gpus}{gpus} {size.gpu} for {servers}"


def _bytes(size: int | None, bound: str = "") -> str:
    return "not known" if size is None else bound + gibibytes(size)


def _totals(fleet: FleetChange) -> Iterator[str]:
    if not fleet.recipes:
        yield f"Nothing changes against {fleet.base} for {counted(fleet.unchanged, 'recipe')}."
        return
    counts: Counter[str] = Counter(each.change for each in fleet.recipes)
    parts = ", ".join(f"{counts[change]} {change}" for change in _SIGNS)
    yield f"Against {fleet.base}: {parts}, {fleet.unchanged} unchanged. GPUs: {_gpus(*fleet.recipes)}."
    if restarting := [each.name for each in fleet.recipes if each.rollout.restarts]:
        yield f"Servers restart for {some_of(restarting)}."
    if down := [each.name for each in fleet.recipes if each.rollout.downtime]:
        yield f"The service goes down for {some_of(down)}."


def _gpus(*recipes: RecipeChange) -> str:
    """Sum the change in GPUs. A recipe that could not be read at the commit is left out."""
    more: Counter[str] = Counter()
    for each in (each for each in recipes if each.before or each.change == "added"):
        more.update({each.after.gpu: each.after.gpus} if each.after else {})
        more.subtract({each.before.gpu: each.before.gpus} if each.before else {})
    return ", ".join(f"{count:+} {gpu}" for gpu, count in sorted(more.items()) if count) or "no change"


def _value(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) and value else json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


FORMS: dict[str, Callable[[FleetChange], str]] = {"text": _as_text, "markdown": _as_markdown, "json": _as_json}
