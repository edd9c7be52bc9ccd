"""Train heads for SmolLM2-135M from scratch with the real command, then adapt one to another workload.

    python benchmarks/distill_training.py ../shared/data/prompts/gsm8k-200.jsonl WORK_FOLDER

Each run has one thread and writes its own responses, so its processor time includes its data.
docs/evidence.md has the figures. distill_objectives.py goes on from WORK_FOLDER.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

from specrecipe.distill.outcome import FILE_NAME, Outcome
from specrecipe.yaml_text import yaml_text

TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROPOSAL_LENGTH = 3
MOST_SECONDS = 12 * 60
REQUIRED_LENGTH = {"dflash": 1.45, "eagle3": 1.55}
REQUIRED_GAIN = 0.10


def distill(folder: Path, speculation: dict[str, Any], settings: dict[str, Any]) -> tuple[Outcome, float]:
    """The outcome, and the processor seconds of the whole command."""
    folder.mkdir(parents=True)
    recipe = {
        "recipe": 1,
        "target": {"model": TARGET, "max_model_len": 512},
        "speculation": speculation,
        "hardware": {"gpu": "cpu"},
        "vllm": {"version": "0.35.0", "args": {"dtype": "float32"}},
        "distill": {"batch_size": 1, "objective": "offline", **settings},
    }
    (folder / "recipe.yaml").write_text(yaml_text([recipe]))
    command = [sys.executable, "-m", "specrecipe", "distill", "recipe.yaml", "--out", "drafter"]
    started = child_seconds()
    subprocess.run(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=sys.stderr, check=False)
    return Outcome.model_validate_json((folder / "drafter" / FILE_NAME).read_bytes()), child_seconds() - started


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def from_scratch(method: str, prompts: Path, work: Path) -> tuple[Outcome, float]:
    new = {"method": method, "proposal_length": PROPOSAL_LENGTH, "intermediate_size": 768, "vocabulary": 4096}
    data = {"workload": str(prompts), "max_tokens": 112, "held_out": 0.25, "general_prompts": 0}
    return distill(work / method, {"method": "none"}, data | {"new_drafter": new, "epochs": 4, "learning_rate": 1e-3})


def adapted(method: str, work: Path) -> tuple[Outcome, float]:
    """To the built-in code prompts. The first run's held-out questions are the general workload."""
    speculation = {"method": method, "drafter": str(work / method / "drafter"), "proposal_length": PROPOSAL_LENGTH}
    general = work / method / ".distill/runs/drafter/held-out.jsonl"
    data = {"workload": "code", "max_tokens": 112, "held_out": 0.33, "general_workload": str(general)}
    return distill(work / f"{method}-code", speculation, data | {"epochs": 3, "learning_rate": 5e-4})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--method", choices=REQUIRED_LENGTH, action="append", help="default: both")
    options = parser.parse_args()
    report, passed = {}, True
    for method in options.method or REQUIRED_LENGTH:
        new = from_scratch(method, options.prompts.resolve(), options.work.resolve())
        moved = adapted(method, options.work.resolve())
        for name, (outcome, seconds) in {method: new, f"{method} adapted": moved}.items():
            report[name] = {"processor_seconds": round(seconds), **outcome.model_dump()}
            passed &= seconds <= MOST_SECONDS
        passed &= new[0].after.value >= REQUIRED_LENGTH[method]
        passed &= moved[0].better and moved[0].gain.value >= REQUIRED_GAIN
    print(json.dumps(report, indent=2))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
