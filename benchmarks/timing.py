"""The time and memory of whole commands."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    exit_code: int


def usage_of(program: str, *arguments: object, cwd: Path) -> Usage:
    # An installed package has its bytecode, so the checkout must be allowed to keep its own.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    command = [BIN / program, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, resources = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Usage(time.perf_counter() - start, resources.ru_maxrss / 1024, process.returncode)
