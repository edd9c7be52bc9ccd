"""Make docs/images/report.png: the HTML report of one target in AMD's and Embedded LLM's published study.

    python scripts/study_report.py ../shared/data/amd-study/measurements.csv

Needs Chromium on PATH.
"""

import argparse
import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from specrecipe.base.intervals import Estimate
from specrecipe.base.result import Level, Result
from specrecipe.base.settings import Deployment, Drafting, Load
from specrecipe.report.comparison import Comparison
from specrecipe.report.html import as_html
from specrecipe.report.tuning_run import Choice, LevelChoice, Recommendation, Trial, TuningRun

TARGET, DATASET, DATASET_NAME = "google/gemma-4-26B-A4B-it", "math500", "MATH500"
METHODS = {"Gemma 4 MTP": "mtp", "EAGLE-3": "eagle3", "DFlash": "dflash"}
CREDIT = (
    "Measurements by AMD and Embedded LLM: “Exploring Speculative Decoding in vLLM on AMD GPUs”, vLLM blog, "
    "2026-08-23. Each figure is a single measurement. The recommendation is the fastest setting measured."
)
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"
WINDOW = "1168,982"
ONLY_LEVEL = 1
"""The study states no concurrency, and the page shows none."""


def _result(speed: str, speculation: Drafting | None = None, **figures: object) -> Result:
    deployment = Deployment(name="study", model=TARGET, version="", gpu="", speculation=speculation)
    level = Level.model_validate({"concurrency": ONLY_LEVEL, "tokens_per_second": _exact(speed), **figures})
    return Result(verdict="pass", deployment=deployment, load=Load(concurrency=[ONLY_LEVEL]), levels=[level])


def _exact(figure: str | float) -> Estimate:
    """A single measurement, which has no interval."""
    return Estimate(value=float(figure), low=float(figure), high=float(figure))


def _trial(row: dict[str, str]) -> Trial:
    length = int(row["num_speculative_tokens"])
    result = _result(
        row["output_tok_s"],
        Drafting(method=METHODS[row["method"]], drafter=row["drafter"], proposal_length=length),
        proposal_length=length,
        accepted_length=_exact(row["mean_accepted_length"]),
        acceptance_by_position=row["per_position"].split(";"),
    )
    return Trial(candidate=row["method"], baseline=0, result=result)


def _fastest(baseline: Result, trials: list[Trial]) -> Recommendation:
    """Rank the trials as they were measured. The fit that `tune` uses would smooth them and add intervals."""

    def speed(result: Result) -> float:
        figure = result.levels[0].tokens_per_second
        assert figure is not None
        return figure.value

    speedups = [speed(trial.result) / speed(baseline) for trial in trials]
    ranked = sorted(range(len(trials)), key=speedups.__getitem__, reverse=True)
    winner, runner_up = (Choice(trial=index, speedup=_exact(speedups[index])) for index in ranked[:2])
    return Recommendation(
        winner=winner,
        runner_up=runner_up,
        lead=_exact(winner.speedup.value / runner_up.speedup.value),
        levels=[LevelChoice(concurrency=ONLY_LEVEL, recommended_speedup=winner.speedup, best=winner)],
        best_by_candidate=[next(index for index in ranked if trials[index].candidate == name) for name in METHODS],
    )


def study_page(measurements: Path) -> str:
    with measurements.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if (row["target"], row["dataset"]) == (TARGET, DATASET)]
    baseline, trials = _result(rows[0]["baseline_tok_s"]), list(map(_trial, rows))
    advice = _fastest(baseline, trials)
    run = TuningRun(objective="throughput", baselines=[baseline], trials=trials, recommendation=advice)
    comparison = Comparison.of_run(run)
    comparison.credit, comparison.level_names = CREDIT, {ONLY_LEVEL: DATASET_NAME}
    return as_html(comparison)


def chromium(page: str, *flags: str) -> str:
    """Open the page in headless Chromium, and return what it prints."""
    quiet = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    quiet += ["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]
    quiet += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "page.html")
        path.write_text(page, encoding="utf-8")
        command = ["chromium", *quiet, *flags, f"--user-data-dir={folder}/profile", path.as_uri()]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the picture of the report from the study's data.")
    parser.add_argument("measurements", type=Path)
    parser.add_argument("--out", type=Path, default=PICTURE)
    options = parser.parse_args()
    if not shutil.which("chromium"):
        parser.error("there is no chromium on PATH")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    chromium(study_page(options.measurements), f"--window-size={WINDOW}", f"--screenshot={options.out.resolve()}")
    print(options.out)


if __name__ == "__main__":
    main()
