"""The files that a run keeps beside its output."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from specrecipe.base.errors import UsageError
from specrecipe.base.workload import Prompt
from specrecipe.distill.job import Job
from specrecipe.distill.ranks import Ranks
from specrecipe.files import write_atomically


@contextlib.contextmanager
def claim(job: Job, ranks: Ranks) -> Iterator[None]:
    """Lock this output's folder of checkpoints, so that no other run uses it."""
    write_atomically(job.work / ".gitignore", "*\n")
    if not ranks.leads:
        yield
        return
    folder = job.run_folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another run is writing {job.out}.", "Wait for it, or name another --out.") from None
    with lock:
        yield


@contextlib.contextmanager
def staged_output(job: Job) -> Iterator[Path]:
    """A folder that becomes the output once it is complete."""
    staging = job.run_folder / "output"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        staging.replace(job.out)
    except OSError as error:
        raise UsageError(
            f"Cannot write {job.out}: {error.strerror}.", "Make room there and run again; the training is kept."
        ) from error


def write_held_out(job: Job, prompts: Sequence[Prompt]) -> None:
    rows = (json.dumps({"body": {"messages": prompt.messages, **prompt.fields}}) for prompt in prompts)
    write_atomically(job.held_out_file, "".join(f"{row}\n" for row in rows))
