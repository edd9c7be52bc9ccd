import json
import shutil
from pathlib import Path

import pytest

from scripts.digest_checkpoints import from_configs
from specrecipe.facts.checkpoints.lock import read_lock, write_lock
from specrecipe.facts.checkpoints.shipped import shipped, shipped_records
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from tests.support.checkpoints import BODY, DENSE, LATENT, recipe_for, safetensors_header, write_checkpoint

SAVED_LOCK = Path(__file__).parent / "saved" / "format-1.lock"
MTP_HEAD = {"model.layers.8.eh_proj.weight": (8, 16)}


@pytest.fixture
def load(write_recipe):
    return lambda *args, name="recipe.yaml": load_recipe(write_recipe(recipe_for(*args), name))


def target_of(loaded):
    return build_plan(loaded).target.facts


def drafter_of(loaded):
    return build_plan(loaded).speculator.drafter.facts


def lock_with(folder, model, **facts):
    write_lock(folder / "specrecipe.lock", {model: shipped("Qwen/Qwen3-8B")._replace(**facts)})


def test_a_folder_gives_its_config_and_headers(tmp_path, load):
    write_checkpoint(tmp_path / "model", LATENT, BODY, MTP_HEAD)
    target = target_of(load("./model"))
    assert (target.origin, target.hidden_size, target.has_mtp_tensors) == ("folder", 1024, True)
    assert (target.weight_bytes, target.embedding_bytes, target.mtp_bytes) == (1984, 1600, 256)


def test_tensors_outside_the_index_do_not_count_as_vllm_never_loads_them(tmp_path, load):
    folder = write_checkpoint(tmp_path / "model", LATENT, BODY, {"model.norm.weight": (8,)})
    (folder / "mtp.safetensors").write_bytes(safetensors_header(MTP_HEAD))
    assert target_of(load("./model")).has_mtp_tensors is False


def test_with_git_lfs_pointers_the_index_still_shows_the_mtp_head(tmp_path, load):
    for shard in write_checkpoint(tmp_path / "model", LATENT, BODY, MTP_HEAD).glob("*.safetensors"):
        shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    target = target_of(load("./model"))
    assert (target.has_mtp_tensors, target.weight_bytes) == (True, None)


def test_a_config_alone_leaves_the_tensors_unknown(tmp_path, load):
    write_checkpoint(tmp_path / "model", LATENT)
    assert target_of(load("./model")).has_mtp_tensors is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_is_read_as_an_editor_saved_it(tmp_path, load, encoding):
    loaded = load("./model")
    assert target_of(loaded) is None
    config = write_checkpoint(tmp_path / "model", DENSE) / "config.json"
    assert target_of(loaded).layers == 8
    config.write_text(json.dumps(DENSE | {"num_hidden_layers": 12}), encoding=encoding)
    assert target_of(loaded).layers == 12


@pytest.mark.parametrize("text", ["", "{", "[]", "[" * 100_000], ids=["empty", "cut", "list", "deep"])
def test_a_broken_config_is_a_finding(tmp_path, cli, load, text):
    (write_checkpoint(tmp_path / "model", DENSE) / "config.json").write_text(text)
    result = cli("lint", load("./model").path)
    assert result.exit_code == 1
    assert "The config.json of ./model cannot be read" in result.stdout


def test_the_nearest_lock_outranks_a_further_one_and_the_shipped_facts(tmp_path, load):
    loaded = load("Qwen/Qwen3-8B", name="team/app/recipe.yaml")
    assert (target_of(loaded).origin, build_plan(loaded).target.revision) == ("shipped", None)
    lock_with(tmp_path, "Qwen/Qwen3-8B", revision="far", layers=1)
    assert (target_of(loaded).layers, build_plan(loaded).target.revision) == (1, "far")
    lock_with(tmp_path / "team", "Qwen/Qwen3-8B", revision="near", layers=2)
    assert (target_of(loaded).layers, build_plan(loaded).target.revision) == (2, "near")


def test_a_pin_holds_only_for_the_revision_that_it_was_made_for(tmp_path, load):
    lock_with(tmp_path, "acme/model", revision="abc")
    loaded = load(
        "acme/model", {"method": "draft_model", "drafter": "acme/model", "revision": "v2", "proposal_length": 2}
    )
    assert build_plan(loaded).target.revision == "abc"
    assert (drafter_of(loaded), build_plan(loaded).speculator.revision) == (None, "v2")


def test_a_fine_tune_borrows_shapes_but_neither_tensors_nor_revision(tmp_path, cli, load):
    lock_with(tmp_path, "acme/base", revision="abc", has_mtp_tensors=True, weight_bytes=5)
    loaded = load({"model": "/models/unseen", "shapes_from": "acme/base"})
    target = target_of(loaded)
    assert (target.model, target.borrowed_from, target.hidden_size) == ("/models/unseen", "acme/base", 4096)
    assert (target.has_mtp_tensors, target.weight_bytes, target.revision) == (None, None, None)
    assert "--revision" not in json.loads(cli("render", loaded.path, "--as", "argv").stdout)["argv"]


def test_a_folder_in_sight_outranks_borrowed_shapes(tmp_path, load):
    write_checkpoint(tmp_path / "model", DENSE)
    assert target_of(load({"model": "./model", "shapes_from": "Qwen/Qwen3-8B"})).hidden_size == 1024


def test_a_lock_of_format_1_still_opens(tmp_path, load):
    shutil.copy(SAVED_LOCK, tmp_path / "specrecipe.lock")
    loaded = load("acme/hybrid", {"method": "dflash", "drafter": "acme/dflash", "revision": "v2", "proposal_length": 7})
    target, drafter = target_of(loaded), drafter_of(loaded)
    assert (target.linear_layers, target.has_mtp_tensors, target.revision) == (6, True, "a" * 40)
    assert (drafter.tapped_layers, drafter.trained_length, drafter.revision) == ((2, 5), 7, "b" * 40)


def test_every_fact_of_format_1_keeps_its_name(tmp_path):
    write_lock(tmp_path / "again.lock", read_lock(SAVED_LOCK))
    assert (tmp_path / "again.lock").read_text() == SAVED_LOCK.read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("<<<<<<< HEAD\n", "specrecipe.lock cannot be read"),
        ('{"checkpoints": {}}', "no format version"),
        ('{"lock": 2}', "has format 2"),
        ('{"lock": 1, "checkpoints": []}', "no checkpoints"),
        ('{"lock": 1, "checkpoints": {"a/b": {}}}', "a/b has no revision"),
        ('{"lock": 1, "checkpoints": {"a/b": {"revision": "c", "layers": "8"}}}', "under a/b, layers cannot be '8'"),
    ],
)
def test_lint_reports_a_bad_lock_and_lock_leaves_it_alone(tmp_path, cli, hub, load, text, complaint):
    path = load("Qwen/Qwen3-8B").path
    (tmp_path / "specrecipe.lock").write_text(text)
    for command in ("lint", "lock"):
        result = cli(command, path)
        assert result.exit_code == 1
        assert complaint in result.stdout + result.stderr
    assert (tmp_path / "specrecipe.lock").read_text() == text


def test_shipped_facts_open_pin_nothing_and_name_their_source():
    for model, record in shipped_records().items():
        assert shipped(model).hidden_size
        assert shipped(model).revision is None
        assert record["source"]


def test_shipped_facts_are_what_the_script_makes_of_the_configs(shared_data):
    made = json.loads(json.dumps(from_configs(shared_data / "checkpoints")))
    assert made == {model: record for model, record in shipped_records().items() if record["source"] != "the hub"}
