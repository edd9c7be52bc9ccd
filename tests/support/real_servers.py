"""Real vLLM, started by the serve.sh that a recipe renders."""

import os
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from specrecipe.verify.local import free_port
from specrecipe.verify.process import process_group
from specrecipe.yaml_text import yaml_text
from tests.lab.direct_http import open_directly

CPU_RECIPE = Path(__file__).with_name("smollm2-cpu.yaml")
STARTUP_SECONDS = 900
TINY_ARGUMENTS = {
    "load-format": "dummy",
    "dtype": "float32",
    "enforce-eager": True,
    "max-num-seqs": 4,
    "max-num-batched-tokens": 512,
    "kv-cache-memory-bytes": 100_000_000,
}


@dataclass(frozen=True)
class RealServer:
    url: str
    folder: Path
    api_key: str


def tiny_recipe(lab, target, speculation, **sections):
    """A recipe on the lab's weightless checkpoints, whose text means nothing."""
    drafter = {"drafter": str(lab.tiny / speculation["drafter"])} if "drafter" in speculation else {}
    return {
        "recipe": 1,
        "target": {"model": str(lab.tiny / target), "max_model_len": 512},
        "speculation": speculation | drafter,
        "hardware": {"gpu": "cpu"},
        "vllm": {"version": "0.35.0", "args": TINY_ARGUMENTS},
    } | sections


def write_site(folder, name="site", **partial):
    path = folder / f"{name}.yaml"
    path.write_text(yaml_text([partial]))
    return path


def rendered(cli, recipe, out, site=None):
    run = cli("render", recipe, "--out", out, *(("--site", site) if site else ()))
    assert run.exit_code == 0, run.stderr
    (folder,) = out.iterdir()
    return folder


@contextmanager
def serving(lab, folder, *flags, api_key=""):
    port, log_path = free_port(), folder.parent / "server.log"
    env = os.environ | {"PATH": lab.search_path, "PORT": str(port), "VLLM_API_KEY": api_key}
    with log_path.open("wb") as log, process_group([str(folder / "serve.sh"), *flags], env, folder, log) as process:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + STARTUP_SECONDS
        while not _healthy(url):
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()[-4000:]
            time.sleep(0.5)
        yield RealServer(url, folder, api_key)


def _healthy(url):
    with suppress(OSError), open_directly(f"{url}/health", timeout=5):
        return True
    return False
