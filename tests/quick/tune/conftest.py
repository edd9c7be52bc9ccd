import pytest

from tests.support.recipes import recipe_with
from tests.support.tuning import ArithmeticLauncher


@pytest.fixture
def servers(monkeypatch, tmp_path):
    launcher = ArithmeticLauncher()
    monkeypatch.setattr("specrecipe.cli.tune.open_launcher", lambda *_: launcher)
    monkeypatch.chdir(tmp_path)
    return launcher


@pytest.fixture
def tune(cli, servers, write_recipe):
    """Tunes a recipe with these sections, at one request unless they say otherwise."""

    def run(*flags, **sections):
        servers.launched.clear()
        sections["smoke"] = {"concurrency": [1]} | sections.get("smoke", {})
        return cli("tune", write_recipe(recipe_with(**sections)), *flags)

    return run
