import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from specrecipe.facts.checkpoints.lock import read_lock
from specrecipe.facts.checkpoints.locking import update_locks
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.recipe import load_recipe
from tests.support.checkpoints import BODY, DENSE, LATENT, recipe_for

DRAFT = {"method": "draft_model", "drafter": "acme/small", "proposal_length": 2}


@pytest.fixture
def lock_file(tmp_path):
    return tmp_path / "specrecipe.lock"


@pytest.fixture
def locked(cli, hub, write_recipe, lock_file):
    """A recipe whose two checkpoints are pinned already."""
    hub.publish("acme/big", DENSE, BODY, {"lm_head.weight": (100, 8)})
    hub.publish("acme/small", DENSE, BODY)
    path = write_recipe(recipe_for("acme/big", DRAFT))
    assert cli("lock", path).exit_code == 0
    return path


def revisions(cli, path):
    argv = json.loads(cli("render", path, "--as", "argv").stdout)["argv"]
    return argv[argv.index("--revision") + 1], json.loads(argv[argv.index("--speculative-config") + 1])["revision"]


def test_render_uses_the_pins(cli, hub, locked):
    assert revisions(cli, locked) == (hub.branches["acme/big"]["main"], hub.branches["acme/small"]["main"])


def test_it_reads_only_the_heads_of_weight_files(hub, locked, lock_file):
    ranges = [wanted for path, wanted in hub.requests if path.endswith(".safetensors")]
    assert len(ranges) == 3
    assert all(ranges)
    assert read_lock(lock_file)["acme/big"].weight_bytes == 3328


def test_pins_move_only_with_update(cli, hub, locked, snapshot):
    before = revisions(cli, locked)
    newer = hub.publish("acme/small", DENSE | {"num_hidden_layers": 4}, BODY)
    hub.requests.clear()
    kept = cli("lock", locked)
    assert (revisions(cli, locked), hub.requests) == (before, [])
    moved = cli("lock", locked, "--update")
    assert revisions(cli, locked) == (before[0], newer)
    assert kept.output + moved.output == snapshot


def test_a_branch_is_pinned_to_its_commit_beside_other_entries(cli, hub, locked, write_recipe, lock_file):
    commit = hub.publish("acme/big", DENSE, BODY, branch="refs/pr/1")
    path = write_recipe(recipe_for({"model": "acme/big", "revision": "refs/pr/1"}, DRAFT), "team/next.yaml")
    assert cli("lock", path).exit_code == 0
    assert revisions(cli, path)[0] == commit
    assert list(read_lock(lock_file)) == ["acme/big", "acme/big@refs/pr/1", "acme/small"]


def test_the_tuners_candidates_are_pinned_too(cli, hub, locked, write_recipe, lock_file):
    commit = hub.publish("acme/other", DENSE, BODY)
    tune = {"candidates": [{"method": "draft_model", "drafter": "acme/other"}]}
    cli("lock", write_recipe(recipe_for("acme/big", DRAFT) | {"tune": tune}))
    assert read_lock(lock_file)["acme/other"].revision == commit


def test_native_mtp_gets_the_targets_pin(cli, hub, write_recipe):
    commit = hub.publish("acme/big", LATENT, BODY | {"model.layers.8.eh_proj.weight": (8, 8)})
    path = write_recipe(recipe_for("acme/big", {"method": "mtp", "proposal_length": 1}))
    cli("lock", path)
    assert revisions(cli, path) == (commit, commit)


def test_the_lock_shows_lint_that_the_mtp_head_was_stripped(cli, hub, write_recipe):
    hub.publish("acme/big", LATENT, BODY)
    path = write_recipe(recipe_for("acme/big", {"method": "mtp", "proposal_length": 1}))
    assert [cli(command, path).exit_code for command in ("lint", "lock", "lint", "lock")] == [0, 0, 1, 0]


def test_a_folder_of_recipes_shares_one_new_lock(cli, hub, write_recipe, tmp_path):
    hub.publish("acme/big", DENSE, BODY)
    write_recipe(recipe_for("acme/big"), "recipes/a/one.yaml")
    write_recipe(recipe_for({"model": "/models/tuned", "shapes_from": "acme/big"}), "recipes/b/two.yaml")
    assert cli("lock", "recipes").exit_code == 0
    assert list(tmp_path.rglob("*.lock")) == [tmp_path / "recipes/specrecipe.lock"]


def test_a_repository_without_safetensors_is_pinned_with_its_tensors_unknown(cli, hub, write_recipe, lock_file):
    hub.publish("acme/big", LATENT)
    assert "no safetensors" in cli("lock", write_recipe(recipe_for("acme/big"))).stdout
    assert read_lock(lock_file)["acme/big"].has_mtp_tensors is None


def test_folders_need_no_lock(cli, write_recipe, lock_file):
    result = cli("lock", write_recipe(recipe_for("/models/tuned")))
    assert (result.exit_code, lock_file.exists()) == (0, False)
    assert "nothing to lock" in result.stderr


def test_a_token_opens_a_gated_repository_and_is_kept_nowhere(cli, hub, locked, lock_file, monkeypatch):
    hub.tokens["acme/big"] = "made-up-token"
    monkeypatch.setenv("HF_TOKEN", "made-up-token")
    result = cli("lock", locked, "--update")
    assert result.exit_code == 0
    assert "made-up-token" not in result.output + lock_file.read_text()


FAULTS = {
    "gated": (lambda hub: hub.tokens.update({"acme/small": "x"}), 1, "acme/small is gated.\n    Accept its terms at"),
    "missing": (lambda hub: hub.branches.pop("acme/small"), 1, "acme/small is not on the hub, or is private."),
    "no branch": (lambda hub: hub.branches["acme/small"].clear(), 1, "acme/small has no revision main."),
    "no config": (lambda hub: hub.publish_files("acme/small", {}), 1, "acme/small has no config.json."),
    "bad config": (lambda hub: hub.publish_files("acme/small", {"config.json": b"{"}), 1, "config.json is not valid"),
    "bad header": (
        lambda hub: hub.publish_files("acme/small", {"config.json": b"{}", "model.safetensors": b"no"}),
        1,
        "too small to be a valid safetensors file",
    ),
    "forbidden": (lambda hub: setattr(hub, "status", 403), 1, "refused access to acme/big (HTTP 403)"),
    "not a hub": (lambda hub: setattr(hub, "status", 200), 1, "HF_ENDPOINT"),
    "busy": (lambda hub: setattr(hub, "status", 429), 3, "HTTP 429"),
    "unreachable": (lambda hub: hub.stop(), 3, "Cannot reach the hub to read acme/big"),
}


@pytest.mark.parametrize(("cause", "exit_code", "explanation"), FAULTS.values(), ids=FAULTS)
def test_a_failure_is_explained_and_leaves_the_lock_whole(cli, hub, locked, lock_file, cause, exit_code, explanation):
    before = lock_file.read_bytes()
    hub.publish("acme/big", DENSE | {"num_hidden_layers": 9}, BODY)
    cause(hub)
    result = cli("lock", locked, "--update")
    assert (result.exit_code, lock_file.read_bytes()) == (exit_code, before)
    assert explanation in result.stderr


def test_every_refusal_is_reported_at_once(cli, hub, write_recipe, lock_file):
    result = cli("lock", write_recipe(recipe_for("acme/big", DRAFT)))
    assert (result.stderr.count("is not on the hub"), lock_file.exists()) == (2, False)


def test_a_malformed_recipe_stops_it(cli, hub, write_recipe):
    result = cli("lock", write_recipe(recipe_for("acme/big", hardware={"gpu": "H100"})))
    assert (result.exit_code, hub.requests) == (1, [])
    assert "H100" in result.stderr


def test_two_runs_at_once_keep_both_pins(tmp_path, write_recipe):
    both_have_read = threading.Barrier(2, timeout=30)

    def fetch(model, _):
        both_have_read.wait()
        return shipped("Qwen/Qwen3-8B")._replace(model=model, revision="a" * 40)

    recipes = [load_recipe(write_recipe(recipe_for(f"acme/{name}"), name)) for name in ("one", "two")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda loaded: update_locks([loaded], [tmp_path], fetch), recipes))
    assert list(read_lock(tmp_path / "specrecipe.lock")) == ["acme/one", "acme/two"]
