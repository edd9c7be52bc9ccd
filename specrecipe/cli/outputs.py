"""Files that a long command will write at its end."""

import os
from pathlib import Path

from specrecipe.base.errors import UsageError


def check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Now, rather than after a run of many minutes."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is named twice, and would be overwritten.", "Give each output its own file.")
        taken.add(path.resolve())
        nearest = next(place for place in (path, *path.resolve().parents) if os.path.exists(place))  # noqa: PTH110
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            raise UsageError(f"Cannot write {path}.", "Choose a place that you can write to.")
