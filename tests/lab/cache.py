"""Where the real components that the tests install are kept between runs."""

import os
from collections.abc import Callable
from pathlib import Path


def cache_dir():
    folder = Path(os.environ.get("SPECRECIPE_LAB") or Path.home() / ".cache" / "specrecipe-lab")
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def once(stamp: Path, inputs: str, step: Callable[[], object]):
    """Run `step` unless it has already finished with these inputs. Hold a lock around this."""
    if stamp.exists() and stamp.read_text() == inputs:
        return
    stamp.unlink(missing_ok=True)
    step()
    stamp.write_text(inputs)
