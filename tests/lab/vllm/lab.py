"""The installed lab, and the steps that install it."""

import functools
import os
import platform
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.lab.cache import cache_dir, once
from tests.lab.vllm import kernels, packages, scripts, tiny
from tests.lab.vllm.judge import Judge


class Lab:
    def __init__(self, root):
        self.root = root
        self.python = packages.python_of(root)
        self.tiny = root / "tiny"
        self._judges = {}

    @property
    def bin(self):
        """The folder that holds `vllm`. Skips the test where the machine can judge, not serve."""
        if reason := _why_it_cannot_serve():
            pytest.skip(reason)
        return self.root / "commands"

    @property
    def search_path(self):
        """PATH, with the lab's `vllm` first."""
        return f"{self.bin}{os.pathsep}{os.environ['PATH']}"

    @property
    def source(self):
        """The folder of the installed `vllm` package."""
        return next(self.root.glob("venv/lib/*/site-packages/vllm"))

    def judge(self, cases, gpu="MI300X"):
        """vLLM's verdict on each named case: a `Case`, or just the words after `vllm serve`.

        The first call for a GPU waits for vLLM's import; the process then stays for later calls.
        """
        if gpu not in self._judges:
            self._judges[gpu] = Judge(self.root, gpu)
        return {name: self._judges[gpu].ask(case) for name, case in cases.items()}


@functools.cache
def install():
    """Install whatever is missing (3 GB and a few minutes the first time) and return the lab."""
    if sys.platform != "linux":
        pytest.skip(f"vLLM's wheels are for Linux, and this is {sys.platform}")
    root = cache_dir() / f"vllm-{packages.VLLM_VERSION}"
    root.mkdir(exist_ok=True)
    with FileLock(root / "install.lock"):
        once(root / "packages.stamp", packages.PINS, lambda: packages.install(root))
        if not _why_it_cannot_serve():
            # Inside the environment, so that reinstalling the packages builds the kernels again.
            once(root / "venv" / "kernels.stamp", kernels.INPUTS, lambda: kernels.build(root))
        tiny.write(root / "tiny")
        scripts.write(root)
    return Lab(root)


def _why_it_cannot_serve():
    if platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text():
        return "the lab's vLLM kernels need an x86 processor with AVX2"
    if not shutil.which("g++"):
        return "building the lab's vLLM kernels needs g++"
    return None
