import json

import pytest

from tests.support.checkpoints import BODY, DENSE, recipe_for, write_checkpoint

DRAFT = {"method": "draft_model", "drafter": "acme/small", "proposal_length": 2}
UNCHECKED = "Not checked: 1 pairing of a target and its drafter"


@pytest.fixture
def pair(hub, write_recipe):
    hub.publish("acme/big", DENSE, BODY)
    hub.publish("acme/small", DENSE, BODY)
    return write_recipe(recipe_for("acme/big", DRAFT))


def faults(cli, *arguments):
    findings = json.loads(cli("lint", *arguments, "--format", "json").stdout)["findings"]
    return [(one["severity"], one["rule"], one["excerpt"].strip()) for one in findings if one["severity"] != "note"]


def test_a_misspelt_drafter_is_unchecked_offline_and_fails_online_or_locked(cli, hub, pair, write_recipe):
    write_recipe(recipe_for("acme/big", DRAFT | {"drafter": "acme/smlal"}))
    offline = cli("lint", pair, "--strict")
    assert (offline.exit_code, UNCHECKED in offline.stderr) == (0, True)
    assert faults(cli, pair, "--locked")[1:] == [("error", "unlocked-checkpoint", "drafter: acme/smlal")]
    assert hub.requests == []
    assert faults(cli, pair, "--online") == [("error", "unreadable-checkpoint", "drafter: acme/smlal")]
    assert cli("lock", pair, "--check").exit_code == 1


def test_online_facts_feed_the_rules_are_read_once_and_are_not_written(cli, hub, pair, write_recipe, tmp_path):
    assert "Not checked" not in cli("lint", pair, "--online").stderr
    hub.publish("acme/small", DENSE | {"vocab_size": 99}, BODY)
    write_recipe(recipe_for({"model": "/models/ours", "shapes_from": "acme/big"}, DRAFT), "tuned")
    hub.requests.clear()
    assert [rule for _, rule, _ in faults(cli, ".", "--online")] == ["drafter-vocabulary"] * 2
    assert len(hub.requests) == len(set(hub.requests))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["recipe.yaml", "tuned.yaml"]


def test_a_gated_checkpoint_is_a_warning_and_its_pairing_unchecked(cli, hub, pair):
    hub.tokens["acme/big"] = "letmein"
    assert faults(cli, pair, "--online") == [("warning", "unreadable-checkpoint", "model: acme/big")]
    assert UNCHECKED in cli("lint", pair, "--online").stderr


def test_a_failing_hub_gives_no_verdict(cli, hub, pair):
    hub.status = 503
    assert cli("lint", pair, "--online").exit_code == cli("lock", pair, "--check").exit_code == 3


@pytest.mark.parametrize("model", ["/models/ours", "s3://bucket/ours"])
def test_what_is_not_on_the_hub_is_not_asked_for(cli, hub, write_recipe, model):
    path = write_recipe(recipe_for(model, {"method": "mtp", "proposal_length": 1}))
    result = cli("lint", path, "--online", "--locked")
    assert ("-checkpoint]" in result.stdout, UNCHECKED in result.stderr, hub.requests) == (False, True, [])


def test_an_unlocked_candidate_is_found_on_its_line(cli, pair, write_recipe):
    cli("lock", pair)
    tune = {"candidates": [{"method": "draft_model", "drafter": "acme/other"}]}
    write_recipe(recipe_for("acme/big", DRAFT) | {"tune": tune})
    assert faults(cli, pair, "--locked") == [("error", "unlocked-checkpoint", "drafter: acme/other")]


def test_lock_check_writes_nothing_and_fails_on_a_change(cli, hub, pair, tmp_path):
    lock = tmp_path / "specrecipe.lock"
    absent = cli("lock", pair, "--check")
    assert (absent.exit_code, absent.stdout.count("would be added"), lock.exists()) == (1, 2, False)
    cli("lock", pair)
    assert cli("lock", pair, "--check", "--update").exit_code == cli("lint", pair, "--locked").exit_code == 0
    hub.requests.clear()
    assert (cli("lint", pair, "--online").exit_code, hub.requests) == (0, [])
    written = lock.read_text()
    hub.publish("acme/small", DENSE | {"num_hidden_layers": 4}, BODY)
    assert cli("lock", pair, "--check").exit_code == 0
    moved = cli("lock", pair, "--check", "--update")
    assert (moved.exit_code, "would be moved" in moved.stdout, lock.read_text()) == (1, True, written)


@pytest.mark.parametrize("status", [200, 401, 403])
def test_an_endpoint_that_says_nothing_of_the_checkpoint_gives_no_verdict(cli, hub, pair, status):
    hub.status = status
    assert cli("lint", pair, "--online").exit_code == 3


@pytest.fixture
def script(pair, write_recipe):
    config = json.dumps({"method": "draft_model", "model": "acme/small", "num_speculative_tokens": 2})
    return write_recipe(f"vllm serve acme/big --speculative-config '{config}'", "serve.sh")


def test_a_damaged_lock_stops_lock_for_a_script_too(cli, script, tmp_path):
    (tmp_path / "specrecipe.lock").write_text("<<<<<<< HEAD")
    result = cli("lock", script, "--check")
    assert (result.exit_code, "specrecipe.lock" in result.stderr) == (1, True)


def test_the_lock_pins_nothing_in_a_script(cli, script):
    assert "it pins no revision" in cli("lock", script).stderr
    assert faults(cli, script) == []
    script.write_text(f"{script.read_text()} --revision main")
    cli("lock", script)
    assert [rule for _, rule, _ in faults(cli, script)] == ["unpinned-drafter"]


@pytest.mark.parametrize(
    "text", ['vllm serve "$MODEL"', 'vllm serve /m --speculative-config "$SPEC"', "for i do echo; done\nvllm serve a/b"]
)
def test_a_model_out_of_sight_is_counted(cli, hub, write_recipe, text):
    path, said = write_recipe(text, "serve.sh"), "1 server whose target or drafter cannot be determined"
    assert said in cli("lint", path, "--locked").stderr
    assert said in cli("lock", path, "--check").stderr


def test_a_folder_beside_a_script_is_no_hub_id(cli, hub, write_recipe, tmp_path):
    write_checkpoint(tmp_path / "models" / "mine", DENSE)
    path = write_recipe("vllm serve models/mine -tp 7", "serve.sh")
    assert [rule for _, rule, _ in faults(cli, path, "--online", "--locked")] == ["head-split"]
