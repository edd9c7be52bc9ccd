"""Fixtures that run `smoke` against the scripted server."""

import pytest

from specrecipe.base.result import read_result
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import Outcome, scripted_recipe


@pytest.fixture(autouse=True)
def no_api_key(monkeypatch):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)


@pytest.fixture
def smoke_at(cli, write_recipe, tmp_path):
    def run(url, *options, **recipe):
        out = tmp_path / "result.json"
        out.unlink(missing_ok=True)
        ran = cli("smoke", write_recipe(scripted_recipe(**recipe)), "--url", url, "--out", out, *options)
        return Outcome(ran.exit_code, ran.stdout, ran.stderr, read_result(out) if out.exists() else None)

    return run


@pytest.fixture
def smoke(smoke_at):
    """Test a scripted server, whose script's fields are `server`."""

    def run(*options, server=None, **recipe):
        with serve(**(server or {})) as scripted:
            return smoke_at(scripted.url, *options, **recipe)

    return run


@pytest.fixture
def baseline(smoke, tmp_path):
    """Save a baseline, and return the options that name it."""

    def measure(server=None, **recipe):
        path = tmp_path / "off.json"
        off = {"proposal_length": 0} | (server or {})
        smoke("--baseline-only", "--save-baseline", path, server=off, **recipe)
        return "--baseline", path

    return measure
