"""Write the published figures that ship with specrecipe.

    python scripts/digest_study.py STUDY

STUDY holds the study's configurations.csv and measurements.csv. Its tokens/s are left out, as it
does not state the load that they were measured under.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

from specrecipe.facts.checkpoints.json_file import one_fact_a_line
from specrecipe.facts.published import DATASETS, PUBLISHED_FILE

METHODS = {
    "Native MTP": "mtp",
    "Gemma 4 MTP": "mtp",
    "EAGLE-3": "eagle3",
    "DFlash": "dflash",
    "DSpark": "dspark",
}
RECIPE_PREFIXES = {
    "google/gemma-4-26B-A4B-it": "gemma4",
    "google/gemma-4-31B-it": "gemma4-31b",
    "MiniMaxAI/MiniMax-M3-MXFP8": "minimax-m3",
}

Row = dict[str, str]


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def recipe_name(pair: Row) -> str:
    prefix = RECIPE_PREFIXES.get(pair["target"]) or pair["target"].partition("/")[2].lower()
    return f"{prefix}-{METHODS[pair['method']]}"


def sweep(pair: Row, measurements: list[Row]) -> dict[str, Any]:
    rows = {
        (row["num_speculative_tokens"], row["dataset"]): row
        for row in measurements
        if (row["target"], row["method"]) == (pair["target"], pair["method"])
    }

    def by_length(column: str) -> dict[str, list[float]]:
        return {
            length: [float(rows[length, dataset.lower()][column]) for dataset in DATASETS]
            for length in pair["swept_proposal_lengths"].split(";")
        }

    return {
        "target": pair["target"],
        "label": pair["method"],
        "method": METHODS[pair["method"]],
        "drafter": pair["drafter"] or None,
        "gpu": pair["gpu"],
        "tensor_parallel": int(pair["tensor_parallel"]),
        "speedups": by_length("speedup"),
        "accepted_lengths": by_length("mean_accepted_length"),
    }


def digest_study(study: Path) -> str:
    measurements = read_table(study / "measurements.csv")
    pairs = read_table(study / "configurations.csv")
    return one_fact_a_line({recipe_name(pair): sweep(pair, measurements) for pair in pairs}) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the shipped published figures.")
    parser.add_argument("study", type=Path)
    PUBLISHED_FILE.write_text(digest_study(parser.parse_args().study), encoding="utf-8")
