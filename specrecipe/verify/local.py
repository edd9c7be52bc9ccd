"""Launch `vllm` from PATH on this machine, on a free loopback port."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from specrecipe.base.errors import NoVerdictError, UsageError
from specrecipe.base.events import OnEvent, Stage
from specrecipe.base.result import Result, failed_launch
from specrecipe.base.secrets import safe_to_log
from specrecipe.base.settings import Settings
from specrecipe.plan import Plan
from specrecipe.plan.inputs import workload_of
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.run import run_probe
from specrecipe.verify.launcher import TimePass
from specrecipe.verify.process import process_group
from specrecipe.verify.switching import scheduler
from specrecipe.verify.switching.heats import Pass
from specrecipe.verify.switching.timing import time_pass

STARTUP_SECONDS = 3600
_TAIL_LINES, _TAIL_BYTES = 30, 2**20
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception): .+|\berror: .+")


class LocalLauncher:
    def __init__(self, wait: float | None = None) -> None:
        self._wait = STARTUP_SECONDS if wait is None else wait

    def __enter__(self) -> Self:
        if shutil.which("vllm") is None:
            raise NoVerdictError("There is no `vllm` on PATH.", "Install vLLM, or use --launch kubernetes.")
        return self

    def __exit__(self, *_: object) -> None:
        """Each server is stopped by the `measure` that started it."""

    def measure(self, plan: Plan, baseline: Result | None, on_event: OnEvent) -> Result:
        settings, workload = smoke_settings(plan), workload_of(plan)
        with _serving(plan, {}, on_event) as server:
            result = run_probe(server.url, settings, workload, baseline, on_event, wait=self._wait, alive=server.runs)
            return server.explained(result, settings)

    @contextmanager
    def switching(self, plan: Plan, on_event: OnEvent) -> Iterator[TimePass]:
        settings, workload = smoke_settings(plan), workload_of(plan)

        def measure(asked: Pass) -> Result:
            result = time_pass(server.url, settings, workload, asked, on_event, wait=self._wait, alive=server.runs)
            return server.explained(result, settings)

        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(scheduler.__file__, Path(folder, f"{scheduler.MODULE}.py"))
            folders = filter(None, [folder, plan.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))])
            with _serving(plan, {"PYTHONPATH": os.pathsep.join(folders)}, on_event) as server:
                yield measure


@dataclass(frozen=True)
class _LocalServer:
    url: str
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def runs(self) -> bool:
        return self.process.poll() is None

    def explained(self, result: Result, settings: Settings) -> Result:
        """Adds the end of the server's log to a result whose run was cut short."""
        if result.complete:
            return result
        status = self.process.poll()
        start = max(os.fstat(self.log.fileno()).st_size - _TAIL_BYTES, 0)
        text = _readable(os.pread(self.log.fileno(), _TAIL_BYTES, start))
        tail = "\n".join(text.splitlines()[-_TAIL_LINES:])
        if status is not None and result.server is None:
            return failed_launch(settings, _launch_failure(status, text), "Fix the error in vLLM's log.", tail)
        return result.model_copy(update={"log_tail": tail})


@contextmanager
def _serving(plan: Plan, more_env: dict[str, str], on_event: OnEvent) -> Iterator[_LocalServer]:
    if plan.hardware.nodes > 1:
        raise UsageError(
            f"{plan.name} spans several nodes, so it cannot be launched locally.", "Use --launch kubernetes, or --url."
        )
    port = free_port()
    argv = [*plan.argv, "--host", "127.0.0.1", "--port", str(port)]
    on_event(Stage("Starting vLLM"))
    with (
        tempfile.TemporaryFile() as log,
        process_group(argv, {**os.environ, **plan.env, **more_env}, plan.workdir, log) as process,
    ):
        yield _LocalServer(f"http://127.0.0.1:{port}", process, log)
        on_event(Stage("Stopping vLLM"))


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def _readable(log: bytes) -> str:
    text = re.sub(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]", "", log.decode(errors="replace"))
    return "\n".join(safe_to_log(line)[:500] for line in text.splitlines() if line.strip())


def _launch_failure(status: int, log: str) -> str:
    """The engine's own error comes long before the last one, which only says that the engine failed."""
    how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    lines = [line for line in log.splitlines() if not re.search(r"\b(INFO|WARNING|DEBUG)\b", line)]
    errors = [match[0] for line in lines if (match := _EXCEPTION.search(line))]
    causes = [error for error in errors if "See root cause above" not in error]
    return f"vLLM {how} before it was ready" + (f": {causes[-1]}" if causes else ".")
