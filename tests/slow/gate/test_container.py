"""The gate's own command and files, as a program of their own."""

import ssl
import subprocess
import sys
from contextlib import ExitStack
from urllib.error import HTTPError

import pytest

from specrecipe.base.gate_protocol import GateVerdict
from specrecipe.render.probe_bundle import probe_sources
from tests.lab.cluster_programs import install_kubernetes
from tests.lab.control_plane import free_ports, wait_for
from tests.lab.direct_http import open_directly
from tests.support.gate_files import gate_container, gated_plan, variables_of
from tests.support.scripted_vllm import Script, ScriptedVllm, serve, serve_application


class GateProgram:
    def __init__(self, container, folder, cleanup):
        self._container, self.folder, self._cleanup = container, folder, cleanup
        self.code, self.override, self.log = folder / "specrecipe_probe", folder / "override", folder / "log"
        self.code.mkdir(parents=True)
        for name, text in probe_sources().items():
            (self.code / name).write_text(text)

    def start(self, url):
        (self._port,) = free_ports(1)
        places = {"--url": url, "--host": "127.0.0.1", "--port": self._port}
        places |= {"--state": self.folder, "--override": self.override}
        words = [str(word) for flag in self._container["args"][::2] for word in (flag, places[flag])]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, *self._container["command"][1:], *words],
                cwd=self.folder,
                env=variables_of(self._container),
                stdout=log,
                stderr=log,
            )
        self._cleanup.callback(self.process.wait)
        self._cleanup.callback(self.process.terminate)
        wait_for(lambda: self.get("/verdict"), "the gate's port")

    def get(self, path):
        try:
            with open_directly(f"http://127.0.0.1:{self._port}{path}", timeout=10) as response:
                return response.read().decode()
        except HTTPError as refusal:
            return refusal.code
        except OSError:
            return None

    def reaches(self, state):
        wait_for(lambda: GateVerdict.from_json(self.get("/verdict")).state == state, state, 60)
        return GateVerdict.from_json(self.get("/verdict"))

    @property
    def signals(self):
        """Whether the kubelet finds it ready, and whether Prometheus finds it held."""
        return self.get("/ready") != 503, self.get("/metrics").endswith("specrecipe_gate_held 1\n")


@pytest.fixture
def gate(write_recipe, tmp_path):
    with ExitStack() as cleanup:
        yield GateProgram(gate_container(gated_plan(write_recipe)), tmp_path / "pod", cleanup)


def test_it_waits_for_the_server_and_stops_at_once(gate):
    with serve(health=503) as server:
        gate.start(server.url)
        wait_for(lambda: server.headers, "the gate to ask for health")
        assert (gate.reaches("testing").cause, gate.signals, server.bodies) == ("", (False, False), [])
        gate.process.terminate()
        assert gate.process.wait(5) == 0


def test_a_failure_stands_through_a_restart_and_the_annotation_opens_and_closes_it(gate):
    with serve(output="corrupt") as server:
        gate.start(server.url)
        assert (gate.reaches("fail").cause.startswith("audit: "), gate.signals) == (True, (False, True))
        gate.process.terminate()
        server.script.output, sent = "sound", len(server.bodies)
        gate.start(server.url)
        assert (gate.reaches("fail").opened, len(server.bodies)) == (False, sent)
    gate.override.write_text("open")
    assert gate.signals == (True, False)
    wait_for(lambda: "GATE: opened by hand" in gate.log.read_text(), "the log to say so")
    gate.override.write_text("")
    assert gate.signals == (False, True)
    assert "GATE: held. This pod takes no traffic. audit: " in gate.log.read_text()


def test_broken_code_is_no_verdict_can_be_overridden_and_is_retried_with_the_next_code(gate):
    sound = (gate.code / "audit.py").read_text()
    (gate.code / "audit.py").write_text("import a_library_that_this_image_lacks")
    with serve() as server:
        gate.start(server.url)
        assert ("The test itself crashed" in gate.reaches("undecided").cause, gate.signals) == (True, (False, True))
        gate.override.write_text("open")
        assert gate.signals == (True, False)
        gate.override.unlink()
        (gate.code / "audit.py").write_text(sound)
        gate.reaches("pass")
    assert gate.signals == (True, False)


def test_a_server_with_a_certificate_for_its_public_name_passes(gate, tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=chat.example.com",
    ]
    subprocess.run([install_kubernetes() / "openssl", *request, "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve_application(ScriptedVllm(Script()).application(), tls) as url:
        gate.start(url)
        gate.reaches("pass")
    assert url.startswith("https://")
