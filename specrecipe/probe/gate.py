"""The gate's container: its pod turns ready once the test has passed, or once someone opens it by hand.

The test runs in a separate process, and this one needs only the standard library. So whatever goes wrong in the
test, the gate stays up and can be opened, and each attempt runs the code that the ConfigMap holds by then.
"""

import argparse
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ..base.gate_protocol import (
    HELD_METRIC,
    METRICS_PATH,
    OPEN,
    OVERRIDE_ANNOTATION,
    POD_NAME_FILE,
    READY_PATH,
    VERDICT_PATH,
    GateVerdict,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 300


class Gate:
    """The verdict is saved on a volume of the pod, so it survives a restart of vLLM or of the gate."""

    def __init__(self, state: Path, override: Path) -> None:
        self.file, self._override = state / "verdict.json", override
        self._tested = self._saved() or GateVerdict()

    def verdict(self) -> GateVerdict:
        name = _text_of(self._override.with_name(POD_NAME_FILE))
        return self._tested._replace(opened=_text_of(self._override).lower() == OPEN, pod=name or "POD")

    def test_until_decided(self, url: str) -> None:
        pause = _FIRST_PAUSE
        while not self._tested.is_final:
            self._tested = self._attempt(url)
            if not self._tested.is_final:
                print(f"GATE: no verdict, so it tries again in {pause} s. {self._tested.cause}", flush=True)
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def announce_for_ever(self) -> None:
        said = None
        while True:
            if (verdict := self.verdict()) != said:
                print(_announcement(verdict), flush=True)
            said = verdict
            time.sleep(1)

    def _attempt(self, url: str) -> GateVerdict:
        self.file.unlink(missing_ok=True)
        ended = subprocess.run([sys.executable, "-m", f"{__package__}.gate_attempt", url, str(self.file)], check=False)
        return self._saved() or GateVerdict("undecided", f"The test itself crashed, with exit code {ended.returncode}.")

    def _saved(self) -> GateVerdict | None:
        try:
            return GateVerdict.from_json(self.file.read_bytes())
        except (OSError, ValueError):
            return None


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8").strip()
    except (OSError, ValueError):
        return ""


def _announcement(verdict: GateVerdict) -> str:
    if verdict.state == "pass":
        return "GATE: passed. This pod takes traffic."
    if verdict.opened:
        return f"GATE: opened by hand. This pod takes traffic, although it failed. {verdict.cause}"
    return (
        f"GATE: held. This pod takes no traffic. {verdict.cause}\n"
        f"Apply a corrected recipe, or delete the pod to test again. To let it serve as it is: "
        f"kubectl annotate pod {verdict.pod} {OVERRIDE_ANNOTATION}={OPEN}"
    )


def _serve(gate: Gate, host: str, port: int) -> None:
    class Answers(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            verdict = gate.verdict()
            status, body = {
                READY_PATH: (200 if verdict.admits_traffic else 503, verdict.state),
                VERDICT_PATH: (200, verdict.to_json()),
                METRICS_PATH: (200, f"# TYPE {HELD_METRIC} gauge\n{HELD_METRIC} {verdict.holds:d}"),
            }.get(self.path, (404, "not found"))
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if self.path == VERDICT_PATH else "text/plain")
            self.end_headers()
            self.wfile.write(f"{body}\n".encode())

        def log_message(self, *_: object) -> None:
            """Logs nothing, since the kubelet's probes would fill the log."""

    class Listener(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    threading.Thread(target=Listener((host, port), Answers).serve_forever, daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser("specrecipe_probe.gate", description=__doc__)
    add = parser.add_argument
    add("--url", required=True, help="the root URL of the server in this pod")
    add("--host", required=True)
    add("--port", type=int, required=True)
    add("--state", type=Path, required=True, help="a folder that lasts as long as the pod")
    add("--override", type=Path, required=True, help="a file with the value of the pod's annotation")
    options = parser.parse_args()
    # A container's first process is not ended by a signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gate = Gate(options.state, options.override)
    _serve(gate, options.host, options.port)
    gate.test_until_decided(options.url)
    gate.announce_for_ever()


if __name__ == "__main__":
    main()
