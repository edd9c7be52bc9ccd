"""Linting one file of each form, beside linting one recipe for the same server: python -m benchmarks.in_place_speed

No GPU is named, so the rules run for each kind of GPU, which is the slower way.
"""

import tempfile
from pathlib import Path

from benchmarks.lint_speed import alternating
from specrecipe.author.importing import import_recipe
from specrecipe.recipe.reader import read_source
from tests.support.deployment_forms import FORMS, Server, script
from tests.support.over_limit import write_case

SPECULATION = {"method": "eagle3", "model": "RedHatAI/Qwen3-8B-speculator.eagle3", "num_speculative_tokens": 3}
SERVER = Server(flags={"tensor-parallel-size": "2", "max-model-len": "32768", "speculative-config": SPECULATION})


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recipe = folder / "recipe.yaml"
        recipe.write_text(import_recipe(read_source(write_case(script(SERVER), folder)), "MI300X").text)
        for form in FORMS:
            commands = [["specrecipe", "lint", str(path)] for path in (write_case(form(SERVER), folder), recipe)]
            ours, peer = alternating(commands, 7, folder)
            print(f"{form.__name__}: {ours.seconds:.2f} s; {ours.seconds / peer.seconds:.2f} times the recipe")


if __name__ == "__main__":
    main()
