"""Trials on disk, each saved as it ends."""

from pathlib import Path

from pydantic import Field

from specrecipe.base.result import FORMAT, Result
from specrecipe.files import write_atomically
from specrecipe.plan import Plan
from specrecipe.tune.saved_race import RACE_FORMAT, SavedRace
from specrecipe.tune.sweep import Lengths, is_schedule
from specrecipe.tune.trial_key import key_as_written, trial_key


class SavedTrial(Result):
    """A smoke result with the fields that resuming needs. `report` and `smoke --baseline` can open it."""

    lengths: Lengths
    lane: int
    nodes: dict[int, str] = Field(default_factory=dict)
    position: int = 0
    """Its number among the lane's launches. It is 0 for the first baseline and in the trials of earlier releases."""


class Store:
    """The saved trials. One Plan identifies all the trials of a contender, whatever their lengths."""

    def __init__(self, folder: Path, place: str) -> None:
        self.folder = folder / "trials"
        self._place = place

    def load(self, plan: Plan) -> list[SavedTrial]:
        """Return the trials in the order measured. An unreadable file is skipped, so its trial is measured again."""
        trials = (trial for trial in self._saved(plan).values() if trial)
        return sorted(trials, key=lambda trial: trial.started_at or "")

    def save(self, plan: Plan, trial: SavedTrial) -> Path:
        speculation = trial.deployment.speculation
        lengths = trial.lengths if is_schedule(trial.lengths) else trial.lengths[:1]
        words = [speculation.method, *map(str, lengths)] if speculation else ["off", str(trial.lane)]
        words += [f"again{trial.position}"] if trial.position and not speculation else []
        path = self.folder / f"{'-'.join(words)}-{trial_key(plan, self._place)}.json"
        write_atomically(path, trial.to_json())
        return path

    def load_race(self, plan: Plan) -> SavedRace | None:
        try:
            race = SavedRace.model_validate_json(self._race_file(plan).read_bytes())
        except (OSError, ValueError):
            return None
        return race if race.race_format == RACE_FORMAT else None

    def save_race(self, plan: Plan, race: SavedRace) -> Path:
        path = self._race_file(plan)
        write_atomically(path, race.model_dump_json() + "\n")
        return path

    def forget(self, plan: Plan) -> None:
        for path in [*self._saved(plan), self._race_file(plan)]:
            path.unlink(missing_ok=True)

    def _race_file(self, plan: Plan) -> Path:
        """It is kept outside the trials' folder, so that `report` can open every file in there."""
        return self.folder.with_name("switching") / f"{plan.speculator.method}-{trial_key(plan, self._place)}.json"

    def _saved(self, plan: Plan) -> dict[Path, SavedTrial | None]:
        key = trial_key(plan, self._place)
        trials = {path: _read(path) for path in sorted(self.folder.glob("*-*.json"))}
        return {
            path: trial
            for path, trial in trials.items()
            if path.stem.endswith(key)
            or (trial and path.stem.endswith(key_as_written(plan, self._place, trial.deployment)))
        }


def _read(path: Path) -> SavedTrial | None:
    try:
        trial = SavedTrial.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    return trial if trial.format == FORMAT else None
