"""A real Prometheus server on loopback, which scrapes nothing and holds the samples that it is given."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.parse import urlencode

from specrecipe.verify.process import process_group
from tests.lab.cluster_programs import install_prometheus, install_promtool
from tests.lab.control_plane import free_ports, wait_for
from tests.lab.direct_http import open_directly


@dataclass(frozen=True)
class Prometheus:
    url: str

    def ask(self, path, parameters):
        try:
            with open_directly(f"{self.url}/api/v1/{path}?{urlencode(parameters)}", timeout=60) as response:
                return json.load(response)["data"]
        except HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None


@contextmanager
def prometheus_holding(samples, folder):
    """Each sample is a name, its labels, a value and a time in seconds. Those of one series come oldest first."""
    history, data, config = folder / "history.txt", folder / "data", folder / "prometheus.yml"
    history.write_text("".join(_line(*sample) for sample in samples) + "# EOF\n")
    config.write_text("{}\n")
    fill = [install_promtool(), "tsdb", "create-blocks-from", "openmetrics", history, data]
    subprocess.run(fill, check=True, stdout=subprocess.DEVNULL)
    address, log_path = f"127.0.0.1:{free_ports(1)[0]}", folder / "prometheus.log"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={data}", f"--web.listen-address={address}"]
    with log_path.open("wb") as log, process_group([install_prometheus(), *flags], os.environ, folder, log) as process:

        def ready():
            assert process.poll() is None, log_path.read_text()[-3000:]
            with suppress(OSError), open_directly(f"http://{address}/-/ready", timeout=5):
                return True
            return False

        wait_for(ready, "Prometheus")
        yield Prometheus(f"http://{address}")


def _line(name, labels, value, time):
    pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items())
    return f"{name}{{{pairs}}} {value} {time}\n"
