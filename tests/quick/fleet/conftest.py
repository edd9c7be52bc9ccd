import pytest

from tests.support.recipes import MINIMAL


@pytest.fixture(autouse=True)
def fleet(tmp_path, monkeypatch, write_recipe):
    monkeypatch.chdir(tmp_path)
    write_recipe(MINIMAL + "kubernetes:\n  replicas: 3\n", "recipes/chat")
    write_recipe(MINIMAL, "recipes/code")
