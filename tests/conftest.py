import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from specrecipe.cli import app
from specrecipe.yaml_text import yaml_text
from tests.support.paths import SHARED_DATA

pytest_plugins = ["tests.lab.control_plane"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["SPECRECIPE_DEBUG"] = "1"  # a fault of ours must fail a test, not pass for exit code 3


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `--dist loadgroup`: one worker has vLLM and its shared servers, and the other the control plane."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("vllm" if "lab" in item.fixturenames else "rest"))


@pytest.fixture(scope="session")
def cli():
    def run(*args, stdin=None):
        return CliRunner().invoke(app, list(map(str, args)), stdin, catch_exceptions=False, prog_name="specrecipe")

    return run


@pytest.fixture
def write_recipe(tmp_path):
    def write(content, name="recipe.yaml") -> Path:
        path = tmp_path / (name if "." in name else f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml_text([content]))
        return path

    return write


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def lab():
    from tests.lab.vllm import install

    return install()
