"""The page of shipped recipes, from the recipes, the published figures and the shipped facts."""

from collections.abc import Iterator
from pathlib import Path

from scripts.markdown_table import table
from specrecipe.facts import published
from specrecipe.facts.published import PublishedPair, sweeps
from specrecipe.files import bundled
from specrecipe.lint import lint_loaded
from specrecipe.plan import build_plan
from specrecipe.recipe import LoadedRecipe, load_recipe
from specrecipe.recipe.layers import catalogue_names

TEXT = Path(__file__).with_suffix(".md")


def page() -> str:
    return TEXT.read_text(encoding="utf-8").format(
        published=published,
        datasets=", ".join(published.DATASETS),
        matrix=_matrix(),
        recipes=_recipes(),
        others=_others(),
        gaps=_gaps(),
    )


def _link(name: str, text: str | None = None) -> str:
    return f"[{text or name}](../../recipes/{name}.yaml)"


def _load(name: str) -> LoadedRecipe:
    return load_recipe(bundled("recipes") / f"{name}.yaml")


def _matrix() -> str:
    labels = sorted(dict.fromkeys(sweep.label for sweep in sweeps()), key=lambda label: "MTP" not in label)
    cells = {(one.target, one.label): _link(one.recipe, f"{one.best.mean_speedup:.2f}×") for one in sweeps()}
    hardware = {sweep.target: f"{sweep.tensor_parallel} × {sweep.gpu}" for sweep in sweeps()}
    rows = ([target, gpus, *(cells.get((target, label), "") for label in labels)] for target, gpus in hardware.items())
    return table(["Target", "GPUs", *labels], rows)


def _recipes() -> str:
    header = ["Recipe", "Drafter", "Length", "Lengths tried", "Speedups", "Accepted lengths", "Floor"]
    return table(header, map(_recipe_row, sweeps()))


def _recipe_row(sweep: PublishedPair) -> list[object]:
    best = sweep.best
    return [
        _link(sweep.recipe),
        sweep.drafter or "built in",
        best.length,
        ", ".join(str(point.length) for point in sweep.points),
        ", ".join(f"{speedup:.2f}×" for speedup in best.speedups),
        ", ".join(f"{length:.2f}" for length in best.accepted_lengths),
        best.accepted_length_floor,
    ]


def _others() -> str:
    names = [name for name in catalogue_names() if name not in {sweep.recipe for sweep in sweeps()}]
    return table(["Recipe", "Target", "Method", "Hardware"], (_other_row(name, _load(name)) for name in names))


def _other_row(name: str, loaded: LoadedRecipe) -> list[str]:
    recipe, hardware = loaded.recipe, loaded.recipe.hardware
    nodes = f" on {hardware.nodes} nodes" if hardware.nodes > 1 else ""
    where = "CPU" if hardware.gpu == "cpu" else f"{hardware.world_size} × {hardware.gpu}{nodes}"
    return [_link(name), recipe.target.model, recipe.speculation.method, where]


def _gaps() -> str:
    rows = [(_link(name), _unchecked(_load(name)), ", ".join(_stand_ins(_load(name)))) for name in catalogue_names()]
    return table(["Recipe", "Lint's note", "Checked against a stand-in"], (row for row in rows if any(row[1:])))


def _unchecked(loaded: LoadedRecipe) -> str:
    return " ".join(finding.message for finding in lint_loaded(loaded) if finding.rule == "not-checked")


def _stand_ins(loaded: LoadedRecipe) -> Iterator[str]:
    for role, model in zip(("target", "drafter"), build_plan(loaded).models, strict=False):
        checkpoint = model.facts
        if checkpoint and checkpoint.borrowed_from:
            yield f"{checkpoint.borrowed_from} for the {role}"
        elif checkpoint and not checkpoint.complete:
            yield f"a partial or training config for the {role}"
