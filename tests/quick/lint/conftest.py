import json

import pytest

from specrecipe.lint import lint_loaded
from specrecipe.recipe import load_recipe
from tests.support.mutations import merged, sound_recipe
from tests.support.tiny_models import CONFIGS, write_model


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edges")
    for name in CONFIGS:
        write_model(folder / "models", name)
    return folder


@pytest.fixture(scope="session")
def findings(folder):
    def lint(recipe=None, **change):
        recipe = recipe or sound_recipe("dense", "ngram", None)
        (folder / "recipe.yaml").write_text(json.dumps(merged(recipe, change), indent=1))
        return lint_loaded(load_recipe(folder / "recipe.yaml"))

    return lint


@pytest.fixture(scope="session")
def complaints(findings):
    def lint(*recipe, **change):
        return {one.rule: one.severity for one in findings(*recipe, **change) if one.severity != "note"}

    return lint
