"""Installs the Kubernetes programs from conda-forge and Prometheus from Debian, into the lab."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.lab.cache import cache_dir, once

KUBERNETES_VERSION = "1.34.3"
PACKAGES = [
    f"kubernetes-server={KUBERNETES_VERSION}",
    f"kubernetes-client={KUBERNETES_VERSION}",
    "etcd",
    "openssl",
]


def install_kubernetes():
    """The folder that holds etcd, kubectl, openssl and the three Kubernetes servers."""
    return conda_programs(f"kubernetes-{KUBERNETES_VERSION}", PACKAGES)


def conda_programs(name, packages):
    """The bin folder of an environment with these packages from conda-forge."""
    prefix = cache_dir() / name
    with FileLock(f"{prefix}.lock"):
        once(prefix / "installed", " ".join(packages), lambda: _create_environment(prefix, packages))
    return prefix / "bin"


def _create_environment(prefix, packages):
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        pytest.skip(f"{prefix.name} comes from conda-forge: install micromamba")
    shutil.rmtree(prefix, ignore_errors=True)
    _run(conda, "create", "-qy", "-p", prefix, "--override-channels", "-cconda-forge", *packages)


def install_promtool():
    return _prometheus_program("promtool")


def install_prometheus():
    return _prometheus_program("prometheus")


def _prometheus_program(program):
    """The path of the program. Debian's package is only unpacked, so that no service starts."""
    if found := shutil.which(program):
        return Path(found)
    folder = cache_dir() / program
    with FileLock(f"{folder}.lock"):
        once(folder / "installed", "debian", lambda: _unpack(program, folder))
    return folder / program


def _unpack(program, folder):
    if shutil.which("apt-get") is None:
        pytest.skip(f"{program} is not on the PATH, and there is no apt-get to fetch it with")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists" / "partial").mkdir(parents=True)
        # Package lists of our own need no root, and a fresh image has none.
        private = [f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        _run("apt-get", *private, "update")
        # Debian 13 moved promtool into a package of its own.
        own = _run("apt-cache", *private, "search", "--names-only", f"^{program}$")
        _run("apt-get", *private, "download", program if own else "prometheus", cwd=scratch)
        _run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "root")
        folder.mkdir(exist_ok=True)
        shutil.copy(scratch / "root" / "usr" / "bin" / program, folder)


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
