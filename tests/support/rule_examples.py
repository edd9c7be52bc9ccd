"""A rule's example is one file, `RULE.diff` or `RULE.VARIANT.diff`: a failing recipe and its repair.

Lines that start with `- ` are only in the failing one, `+ ` only in the repaired one. `=== PATH` starts another file.
A line `$ specrecipe lint FLAG...` gives lint's flags.
Sections that the recipe leaves out are filled in, and `./models/NAME` is a checkpoint of `tiny_models`.
"""

import re
from pathlib import Path
from typing import NamedTuple

from tests.support.paths import ROOT
from tests.support.tiny_models import CONFIGS, write_model

FOLDER = ROOT / "tests" / "quick" / "lint" / "examples"
DEFAULTS = {
    "recipe": "1",
    "target": "{model: Qwen/Qwen3-8B}",
    "speculation": "{method: ngram, proposal_length: 3}",
    "hardware": "{gpu: MI300X}",
    "vllm": "{version: 0.35.0}",
}
RECIPE = "recipe.yaml"


class Example(NamedTuple):
    path: Path

    @property
    def name(self):
        return self.path.stem

    @property
    def rule(self):
        return self.name.partition(".")[0]

    @property
    def flags(self):
        return " ".join(re.findall(r"^\$ specrecipe lint (.*)", self.path.read_text(), re.M)).split()

    def write(self, folder, *, repaired):
        """Write one side's files, and return those to lint."""
        files = _files(self.path.read_text(), left_out="-" if repaired else "+")
        files[RECIPE] += "".join(
            f"{key}: {value}\n" for key, value in DEFAULTS.items() if not re.search(f"^{key}:", files[RECIPE], re.M)
        )
        for name in set(re.findall(r"\./models/([\w-]+)", files[RECIPE])) & CONFIGS.keys():
            write_model(folder / "models", name)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return [name for name in files if name.endswith((".yaml", ".sh"))]


def _files(diff, left_out):
    files, name = {RECIPE: ""}, RECIPE
    for line in diff.splitlines():
        if line.startswith("=== "):
            name = line.removeprefix("=== ")
        elif not line.startswith((left_out, "$")):
            files[name] = files.get(name, "") + line[2:] + "\n"
    return files


def all_examples():
    return [Example(path) for path in sorted(FOLDER.glob("*.diff"))]
