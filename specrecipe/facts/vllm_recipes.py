"""What the recipes in vLLM's source archive publish, as written by `python -m scripts.vllm_recipes`."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

RECIPES_URL = "https://recipes.vllm.ai"
FAMILIES_FILE = Path(__file__).parent / "data" / "vllm_recipes" / "families.json"
SETUPS_FILE = FAMILIES_FILE.with_name("setups.json")


class PublishedDrafter(NamedTuple):
    method: str
    length: int


class PublishedFamily(NamedTuple):
    """One recipe's checkpoints and drafters, on any hardware. The checkpoints may differ in size."""

    name: str
    checkpoints: dict[str, str]  # with the precision of each
    drafters: dict[str, PublishedDrafter]


class PublishedSpeculation(NamedTuple):
    method: str
    length: int
    drafter: str | None
    options: dict[str, Any]
    args: dict[str, Any]  # these two add to the setup's own
    env: dict[str, str]


class Setup(NamedTuple):
    """How a checkpoint is served on one AMD GPU."""

    family: str
    checkpoint: str
    gpu: str
    verified: bool  # vLLM's recipe is marked as verified on this GPU, but not for a particular variant or method
    context_length: int | None
    first_release: str | None
    image: str | None  # where the recipe pins one
    args: dict[str, Any]
    env: dict[str, str]
    speculations: tuple[PublishedSpeculation, ...]  # the recipe's default first

    @property
    def url(self) -> str:
        return f"{RECIPES_URL}/{self.family}"


@cache
def families() -> tuple[PublishedFamily, ...]:
    records = json.loads(FAMILIES_FILE.read_bytes())["families"]
    return tuple(PublishedFamily(name, record["checkpoints"], _drafters(record)) for name, record in records.items())


def _drafters(record: dict[str, Any]) -> dict[str, PublishedDrafter]:
    return {name: PublishedDrafter(*use) for name, use in record.get("drafters", {}).items()}


def family_of(checkpoint: str) -> PublishedFamily | None:
    return next((family for family in families() if checkpoint in (family.name, *family.checkpoints)), None)


@cache
def _setup_records() -> dict[str, list[dict[str, Any]]]:
    return dict(json.loads(SETUPS_FILE.read_bytes())["setups"])


def setups_of(checkpoint: str) -> dict[str, Setup]:
    """The checkpoint's setups, by GPU. They take five times as long to load as the families, so lint seldom asks."""
    return {
        gpu: Setup(
            record["family"],
            checkpoint,
            gpu,
            gpu in record.get("verified", ()),
            record.get("context_length"),
            record.get("first_release"),
            record.get("image"),
            record["args"],
            record.get("env", {}),
            tuple(map(_speculation, record.get("speculations", ()))),
        )
        for record in _setup_records().get(checkpoint, ())
        for gpu in record["gpus"]
    }


def has_speculation(checkpoint: str) -> bool:
    """On any AMD GPU."""
    return any(setup.speculations for setup in setups_of(checkpoint).values())


def _speculation(record: dict[str, Any]) -> PublishedSpeculation:
    mappings = (record.get(key, {}) for key in ("options", "args", "env"))
    return PublishedSpeculation(record["method"], record["length"], record.get("drafter"), *mappings)
