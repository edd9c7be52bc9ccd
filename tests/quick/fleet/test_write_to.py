from pathlib import Path

import pytest

from specrecipe import load_recipe
from specrecipe.verify.recipe_update import destination_of
from tests.support.recipes import MINIMAL
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe
from tests.support.tiny_models import write_model
from tests.support.tuning import ArithmeticLauncher

PROD = "# Production.\nkubernetes:\n  namespace: prod  # ours\n"
FLOOR = ("smoke", "expect", "min_accepted_length")


@pytest.fixture
def tune(cli, monkeypatch, write_recipe):
    launcher = ArithmeticLauncher()
    monkeypatch.setattr("specrecipe.cli.tune.open_launcher", lambda *_: launcher)
    write_recipe(MINIMAL + "smoke: {concurrency: [1]}\ntune: {proposal_lengths: [2, 5]}\n", "recipes/chat")
    return lambda *flags: (cli("tune", "recipes/chat.yaml", *flags), launcher.launched)


def test_floors_go_to_the_site_and_no_other_file_or_recipe_changes(cli, write_recipe):
    recipe = write_recipe(scripted_recipe() | {"name": "chat"}, "recipes/chat")
    before, site = recipe.read_bytes(), write_recipe(PROD, "prod")
    with serve() as server:
        ran = cli("smoke", recipe, "--url", server.url, "--site", site, "--write-to", "prod.yaml")
    assert ran.exit_code == 0, ran.stderr
    assert recipe.read_bytes() == before
    assert site.read_text().startswith(PROD + "recipes:\n  chat:\n    smoke:\n      expect:\n")
    assert load_recipe(recipe, site).recipe.smoke.expect.min_accepted_length > 1
    assert load_recipe("recipes/code.yaml", site).recipe.smoke.expect.min_accepted_length is None


def test_the_winner_goes_to_a_new_file_and_the_same_command_runs_again(tune, write_recipe):
    flags = ("--site", write_recipe(PROD, "prod"), "--write-to", "sites/tuned.yaml")
    assert "sites/tuned.yaml is new" in tune(*flags)[0].stderr
    first = Path("sites/tuned.yaml").read_text()
    assert first.startswith("recipe: 1\n")
    assert (tune(*flags)[0].exit_code, Path("sites/tuned.yaml").read_text()) == (0, first)
    lengths = [load_recipe("recipes/chat.yaml", site).recipe.speculation.proposal_length for site in (flags[3], None)]
    assert lengths == [5, 3]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--write-to", "recipes/chat.yaml"), "this is the recipe"),
        (("--write-to", "common.yaml"), "one of its bases"),
        (("--write-to", "recipes/code.yaml"), "names a model"),
        (("--site", "staging.yaml", "--write-to", "prod.yaml"), "Add --site prod.yaml"),
        (("--write-to", "prod.yaml/below.yaml"), "Cannot write"),
    ],
)
def test_a_wrong_destination_is_refused_before_any_launch(flags, words, tune, write_recipe):
    write_recipe(PROD, "prod"), write_recipe(PROD, "staging"), write_recipe("base: true", "common")
    write_recipe(MINIMAL + "extends: ../common.yaml", "recipes/chat")
    ran, launched = tune(*flags)
    assert (ran.exit_code, launched) == (2, [])
    assert words in ran.stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "recipes:\n",
        "recipes: {}\n",
        "recipes: {chat: {kubernetes: {replicas: 5}}, code: {}}\n",
        "recipes:\r\n    chat:  # ours\r\n        smoke: {expect: {min_accepted_length: {16: 9}}}\r\n",
        "smoke: {expect: {min_accepted_length: {16: 9}}}\nrecipes:\n  code: {kubernetes: {replicas: 5}}\n",
    ],
)
def test_whatever_the_site_has_the_recipe_ends_with_exactly_the_new_floor(text):
    Path("prod.yaml").write_bytes(text.encode())
    destination_of(Path("recipes/chat.yaml"), None, Path("prod.yaml")).write({FLOOR: {1: 2.5}})
    assert load_recipe("recipes/chat.yaml", "prod.yaml").recipe.smoke.expect.min_accepted_length == {1: 2.5}
    assert ("# ours\r\n" in text) == (b"# ours\r\n" in Path("prod.yaml").read_bytes())


def test_a_drafters_folder_is_restated_from_the_site_files(write_recipe):
    site = write_recipe(PROD, "sites/eu/prod")
    drafter = f"./{write_model(Path('recipes'), 'eagle3').name}"
    destination_of(Path("recipes/chat.yaml"), site, site).write({("speculation", "drafter"): drafter})
    assert "../../recipes/eagle3" in site.read_text()
    assert load_recipe("recipes/chat.yaml", site).recipe.speculation.drafter == drafter


def test_a_value_that_other_sites_share_or_a_later_file_overrides_is_pointed_out(write_recipe):
    prod, later = write_recipe(PROD, "prod"), write_recipe("smoke: {expect: {min_accepted_length: 1.1}}", "later")
    recipe = Path("recipes/chat.yaml")
    assert destination_of(recipe, prod, prod).write({FLOOR: 2}) == []
    assert "later.yaml sets smoke.expect" in destination_of(recipe, [prod, later], prod).write({FLOOR: 2})[0]
    assert "use --write-to" in destination_of(recipe, prod).write({FLOOR: 2})[-1]
