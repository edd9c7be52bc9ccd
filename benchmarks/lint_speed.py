"""Lint beside check-jsonschema and yamllint, in one run: python -m benchmarks.lint_speed

The corpus is the catalogue with its bases folded in, so that each tool reads the whole of each recipe.
"""

import json
import statistics
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.timing import Usage, usage_of
from specrecipe.files import bundled
from specrecipe.recipe import load_recipe
from specrecipe.recipe.schema import json_schema
from specrecipe.recipe.values import json_value
from specrecipe.yaml_text import yaml_text


def write_corpus(folder: Path, count: int) -> None:
    paths = sorted(bundled("recipes").glob("*.yaml"), key=lambda path: path.stem != "gemma4-mtp")
    recipes = [json_value(load_recipe(path).tree) for path in paths]
    folder.mkdir()
    for index, recipe in enumerate(islice(cycle(recipes), count)):
        whole = {key: value for key, value in recipe.items() if key not in ("name", "extends")}
        (folder / f"r{index}.yaml").write_text(yaml_text([whole]))


def alternating(commands: list[list[str]], rounds: int, cwd: Path) -> list[Usage]:
    """Each command's median run. They take turns, so that a busy moment slows all alike."""
    runs = [[usage_of(*command, cwd=cwd) for command in commands] for _ in range(rounds)]
    if any(usage.exit_code for one_round in runs for usage in one_round):
        raise SystemExit(f"One of these failed on the corpus: {commands}")
    return [statistics.median_low(usages) for usages in zip(*runs, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (1, 1000, 10000):
            write_corpus(folder / str(count), count)
        (folder / "schema.json").write_text(json.dumps(json_schema()))
        (folder / ".yamllint").write_text("extends: default\nrules: {indentation: {indent-sequences: whatever}}")
        peer = ["check-jsonschema", "--schemafile", "schema.json", "1/r0.yaml"]
        one, schema = alternating([["specrecipe", "lint", "1/r0.yaml"], peer], 21, folder)
        batches = [["specrecipe", "lint", "1000"], ["yamllint", "1000"], ["specrecipe", "lint", "10000"]]
        thousand, yamllint, many = alternating(batches, 3, folder)
    for label, ours, other, peer_name in (
        ("1 recipe", one, schema, "check-jsonschema"),
        ("1,000 recipes", thousand, yamllint, "yamllint"),
        ("10,000 recipes", many, thousand, "1,000 recipes"),
    ):
        ratio = ours.seconds / other.seconds
        print(f"{label}: {ours.seconds:.2f} s, {ours.megabytes:.0f} MB; {ratio:.2f} times {peer_name}")


if __name__ == "__main__":
    main()
