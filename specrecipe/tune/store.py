"""Trials on disk, each saved as it ends under a key that changes with anything that could change its result."""

import hashlib
import json
import os
from pathlib import Path

from pydantic import Field

from specrecipe.base.result import FORMAT, Result
from specrecipe.files import write_atomically
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.smoke import smoke_settings
from specrecipe.tune.sweep import Lengths, is_schedule

_CHECKPOINT_FILES = (".safetensors", ".bin", ".pt", ".gguf", ".json", ".jinja", ".py")


class SavedTrial(Result):
    """A smoke result, so `report` and `smoke --baseline` open it, with what resuming needs."""

    lengths: Lengths
    lane: int
    nodes: dict[int, str] = Field(default_factory=dict)


class Store:
    def __init__(self, folder: Path, place: str) -> None:
        """`place` tells apart where servers run: this machine, or one cluster from another."""
        self.folder = folder / "trials"
        self._place = place

    def key(self, plan: Plan) -> str:
        settings = smoke_settings(plan).model_dump(mode="json")
        del settings["deployment"]["name"]
        facts = {
            "place": self._place,
            # As seen from the recipe's folder, so that the current one does not count.
            "argv": build_plan(plan.loaded, plan.loaded.folder).argv,
            "env": plan.env,
            "settings": settings,
            "files": sorted(map(_stamp, _local_files(plan))),
            "pod": plan.recipe.kubernetes.model_dump(mode="json") if self._place != "local" else None,
        }
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]

    def load(self, key: str) -> list[SavedTrial]:
        """In the order measured. A file that does not open is measured again."""
        trials = filter(None, map(_read, sorted(self.folder.glob(f"*-{key}.json"))))
        return sorted(trials, key=lambda trial: trial.started_at or "")

    def save(self, key: str, trial: SavedTrial) -> Path:
        speculation = trial.deployment.speculation
        lengths = trial.lengths if is_schedule(trial.lengths) else trial.lengths[:1]
        words = [speculation.method, *map(str, lengths)] if speculation else ["off", str(trial.lane)]
        path = self.folder / f"{'-'.join(words)}-{key}.json"
        write_atomically(path, trial.to_json())
        return path

    def forget(self, key: str) -> None:
        for path in self.folder.glob(f"*-{key}.json"):
            path.unlink()


def _read(path: Path) -> SavedTrial | None:
    try:
        trial = SavedTrial.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    return trial if trial.format == FORMAT else None


def _local_files(plan: Plan) -> list[Path]:
    """A drafter that is trained again keeps its folder, and an edited chat template its name."""
    named = [plan.workdir / word for word in plan.argv[2:]]
    checkpoints = [path for folder in plan.folders for path in (plan.workdir / folder).glob("*")]
    files = [*named, *(path for path in checkpoints if path.suffix in _CHECKPOINT_FILES)]
    return [path for path in files if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file raises on an overlong name)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"
