"""Write the checkpoint facts that ship with specrecipe.

    python scripts/digest_checkpoints.py CONFIGS [HUB_MODEL ...]

CONFIGS holds OWNER/NAME/config.json for each row of its SOURCES.csv. Each HUB_MODEL is read from
the hub; models read from the hub in an earlier run stay.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.digest import digest
from specrecipe.facts.checkpoints.json_file import one_fact_a_line, read_object
from specrecipe.facts.checkpoints.shipped import SHIPPED_FILE, shipped_records

Records = dict[str, dict[str, Any]]

FROM_HUB = "the hub"

# Models whose own config was not found: the copy that has their shape, and the weight format
# that their name states.
STAND_INS = {
    "Qwen/Qwen3.6-35B-A3B": ("nvidia/Qwen3.6-35B-A3B-NVFP4", None),
    "MiniMaxAI/MiniMax-M3-MXFP8": ("MiniMaxAI/MiniMax-M3", "mxfp8"),
}


def record(checkpoint: Checkpoint, source: str) -> dict[str, Any]:
    """Shipped facts pin nothing, so they carry no revision."""
    return {"source": source, **checkpoint._replace(revision=None).to_record()}


def from_configs(configs: Path) -> Records:
    with (configs / "SOURCES.csv").open(encoding="utf-8") as table:
        rows = {row["model"]: row for row in csv.DictReader(table)}
    records = {model: _from_row(configs, row) for model, row in rows.items()}
    for model, (copy, weight_format) in STAND_INS.items():
        records[model] = _from_stand_in(configs, model, rows[copy], weight_format)
    return records


def _from_row(configs: Path, row: dict[str, str]) -> dict[str, Any]:
    config = read_object(configs / row["model"] / "config.json")
    checkpoint = digest(row["model"], "shipped", config, complete=row["fidelity"] == "whole")
    if row["weight_bytes"]:
        checkpoint = checkpoint._replace(weight_bytes=int(row["weight_bytes"]))
    return record(checkpoint, _source(row))


def _from_stand_in(configs: Path, model: str, row: dict[str, str], weight_format: str | None) -> dict[str, Any]:
    config = read_object(configs / row["model"] / "config.json")
    config["quantization_config"] = weight_format and {"quant_method": weight_format}
    checkpoint = digest(row["model"], "shipped", config, complete=False).lent_to(model)
    return record(checkpoint._replace(quantization=None), _source(row))


def _source(row: dict[str, str]) -> str:
    return f"{row['fidelity'].removesuffix(' config')} config in {row['found_in']}"


def from_hub(models: list[str]) -> Records:
    from specrecipe.facts.checkpoints.hub import fetch

    return {model: record(fetch(model), FROM_HUB) for model in models}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the shipped checkpoint facts.")
    parser.add_argument("configs", type=Path)
    parser.add_argument("hub_models", nargs="*")
    arguments = parser.parse_args()
    records = {name: old for name, old in shipped_records().items() if old["source"] == FROM_HUB}
    records |= from_configs(arguments.configs)
    if arguments.hub_models:
        records |= from_hub(arguments.hub_models)
    SHIPPED_FILE.write_text(one_fact_a_line(dict(sorted(records.items()))) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
