"""The files that a recipe names, and that a run reads."""

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.facts.checkpoints.json_file import Stamp, stamp
from specrecipe.facts.checkpoints.lock import nearest_lock
from specrecipe.plan import Plan
from specrecipe.recipe.source import value_at

if TYPE_CHECKING:
    from specrecipe.base.workload import Workload


def in_pod_only(path: str | None) -> bool:
    """An absolute path that is not on this machine is taken to be on one of the pod's volumes."""
    return path is not None and path.startswith("/") and not os.path.exists(path)  # noqa: PTH110


def workload_of(plan: Plan, source: str | None = None) -> "Workload":
    """Load a workload, by default that of the smoke test. Each file is read once, however many Plans name it."""
    source = source or plan.smoke.workload
    if source in BUILT_IN_WORKLOADS:
        return _workload(source, None)
    path = plan.loaded.folder / source
    return _workload(path, stamp(path))


@lru_cache(maxsize=16)
def _workload(source: str | Path, _stamp: Stamp | None) -> "Workload":
    from specrecipe.base.workload import load_workload  # most runs of lint read none

    return load_workload(source)


def input_files(plan: Plan) -> list[Path]:
    """Every file that the Plan reads, except the saved baselines, which a run may measure again."""
    return [
        *(layer.start.file for layer in plan.loaded.layers),
        *filter(None, [nearest_lock(plan.loaded.folder)]),
        *_named_by(plan, ("smoke", "workload")),
        *_named_by(plan, ("distill", "workload")),
        *_named_by(plan, ("distill", "general_workload")),
        *(one.workdir / path for one in (plan, plan.beside_its_recipe()) for path in one.files_in_flags.values()),
        *(path for folder in plan.folders for path in (plan.workdir / folder).glob("*")),
    ]


def baseline_files(plan: Plan) -> list[Path]:
    return _named_by(plan, ("smoke", "baseline"))


def _named_by(plan: Plan, route: tuple[str, ...]) -> list[Path]:
    """The files that this key names in any layer of the recipe. One that a site overrides may serve another site."""
    named = ((layer.start.file.parent, value_at(layer.tree, route)) for layer in plan.loaded.parts)
    return [folder / name for folder, name in named if isinstance(name, str) and "\0" not in name]
