"""Open what `smoke`, `tune` and `observe` save."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from specrecipe.base.errors import InputError, UsageError
from specrecipe.base.result import LOG_PREFIX, Result, parse_result, results_in_log
from specrecipe.base.text import decode_text
from specrecipe.report.names import numbered
from specrecipe.report.observation import OBSERVATION_FORMAT, Observation
from specrecipe.report.tuning_run import RUN_FILE, TUNING_FORMAT, TuningRun

_WHAT_TO_NAME = "Name a file that `specrecipe smoke` or `observe` saved with --out, or the folder of a `tune` run."
_TUNE_AGAIN = "Run `specrecipe tune` again: it rebuilds the file from the saved trials."
_OBSERVE_AGAIN = "Run `specrecipe observe` again."

Saved = TypeVar("Saved", TuningRun, Observation)


def load_saved(paths: list[Path]) -> dict[str, Result | TuningRun | Observation]:
    """Load the results, each under a short name: its file name, or its whole path if two files share a name."""
    paths = list(dict.fromkeys(paths))
    stems = [_stem(path) for path in paths]
    names = [stem if stems.count(stem) == 1 else str(path) for stem, path in zip(stems, paths, strict=True)]
    found = [(name, each) for name, path in zip(names, paths, strict=True) for each in _load(path)]
    return dict(zip(numbered([name for name, _ in found]), (each for _, each in found), strict=True))


def _stem(path: Path) -> str:
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    return whole.parent.name if whole.name == RUN_FILE else whole.name.removesuffix(".json")


def _load(path: Path) -> Sequence[Result | TuningRun | Observation]:
    text = _text(_run_file(path) if path.is_dir() else path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    try:
        if isinstance(document, dict) and "tuning_format" in document:
            return [_versioned(document, path, "tuning", TuningRun, TUNING_FORMAT, _TUNE_AGAIN)]
        if isinstance(document, dict) and "observation_format" in document:
            return [_versioned(document, path, "observation", Observation, OBSERVATION_FORMAT, _OBSERVE_AGAIN)]
        if isinstance(document, dict) and "format" in document:
            return [parse_result(text, str(path))]
        if LOG_PREFIX in text and (logged := results_in_log(text, f"A result in {path}")):
            return logged
    except InputError as error:
        raise UsageError(error.message, error.remedy) from None
    raise UsageError(f"{path} is not a saved result.", _WHAT_TO_NAME)


def _run_file(folder: Path) -> Path:
    if not (folder / RUN_FILE).exists():
        unfinished = f"Run `specrecipe tune` again to finish it, or name the files in {folder / 'trials'}."
        raise UsageError(
            f"{folder} holds no finished run.", unfinished if (folder / "trials").is_dir() else _WHAT_TO_NAME
        )
    return folder / RUN_FILE


def _text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.", _WHAT_TO_NAME) from None


def _versioned(
    document: dict[str, object], path: Path, kind: str, model: type[Saved], newest: int, remedy: str
) -> Saved:
    if (version := document[f"{kind}_format"]) != newest:
        raise UsageError(f"{path} has {kind} format {version!r}; this release reads {newest}.", "Upgrade specrecipe.")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the run"
        raise UsageError(f"{path} is damaged. {where}: {first['msg']}.", remedy) from None
