"""A child process that leaves nothing behind, even when this one is killed."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from specrecipe.base.errors import NoVerdictError

GRACE_SECONDS = 15
# Kills the child's group when its input closes. Only this process holds that pipe, so it works however we exit.
_GUARD = 'read -r _; kill -KILL -"$0"'


@contextmanager
def process_group(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, log: IO[bytes]
) -> Iterator["subprocess.Popen[bytes]"]:
    """The child leads a group of its own, since vLLM's workers outlive a leader that crashes."""
    try:
        child = subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    except OSError as error:
        raise NoVerdictError(f"Cannot run {argv[0]}: {error.strerror}.", "Check its installation.") from None
    guard = None
    try:
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        yield child
    finally:
        _stop(child)
        if guard:
            guard.kill()
            guard.communicate()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """A second Ctrl-C cuts the grace period short."""
    try:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
