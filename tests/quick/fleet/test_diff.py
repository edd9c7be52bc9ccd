import json
import os
import shutil
from pathlib import Path

import pytest

from specrecipe.facts.checkpoints.lock import read_lock, write_lock
from tests.support.paths import ROOT
from tests.support.recipes import MINIMAL, recipe_with
from tests.support.repository import Repository


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    repository.commit()
    return repository


@pytest.fixture
def diff(cli, repository):
    def run(*flags, paths=("recipes",)):
        ran = cli("diff", *paths, "--base", "HEAD", *flags, "--format", "json")
        assert ran.exit_code == 0, ran.stderr
        return {each["name"]: each for each in json.loads(ran.stdout)["recipes"]}

    return run


@pytest.fixture
def change(diff, repository, write_recipe):
    """What diff says of `code` going from these sections to those."""

    def run(before, after):
        write_recipe(recipe_with(**before), "recipes/code")
        repository.commit()
        write_recipe(recipe_with(**after), "recipes/code")
        return diff().get("code")

    return run


def settings(recipe):
    return {each["key"]: (each["before"], each["after"], each["source"]) for each in recipe["settings"]}


def warnings(recipe):
    return " ".join(f"{each['kind']}: {each['message']}" for each in recipe["warnings"])


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_what_a_reviewer_reads(form, cli, tmp_path, monkeypatch, snapshot):
    repository = Repository.from_example(tmp_path / "example")
    monkeypatch.chdir(repository.root)
    repository.commit()
    repository.git("mv", "recipes/code.yaml", "recipes/coder.yaml")
    repository.replace("recipes/chat.yaml", "min_accepted_length: 2.0", "min_accepted_length: 1.8")
    repository.replace("recipes/chat.yaml", "32K", "64K")
    repository.replace("sites/prod.yaml", "replicas: 3, rollout: surge", "replicas: 1")
    assert cli("diff", "recipes", "--site", "sites/prod.yaml", "--format", form).stdout == snapshot


def test_the_work_tree_and_git_are_only_read(diff, tmp_path, write_recipe):
    def everything():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in tmp_path.rglob("*")}

    write_recipe(MINIMAL, "recipes/new"), Path("recipes/code.yaml").unlink(), os.utime("recipes/chat.yaml")
    before = everything()
    assert {name: (one["change"], one["restarts"]) for name, one in diff().items()} == {
        "code": ("removed", False),
        "new": ("added", False),
    }
    assert everything() == before


def test_bases_sites_the_lock_and_workloads_are_read_as_they_were(diff, repository, write_recipe):
    def write(seed, replicas, revision, prompt):
        write_recipe(f"base: true\nvllm: {{args: {{seed: {seed}}}}}\nsmoke: {{workload: own.txt}}", "shared/deep")
        write_recipe(f"recipes:\n  code: {{kubernetes: {{replicas: {replicas}}}}}", "sites/prod")
        write_recipe(prompt, "shared/own.txt")
        write_lock(Path("specrecipe.lock"), {"example/drafter": locked._replace(revision=revision)})

    locked = next(iter(read_lock(ROOT / "tests/quick/facts/saved/format-1.lock").values()))
    write_recipe("base: true\nextends: deep.yaml", "shared/base")
    Path("linked").symlink_to("shared")
    write_recipe(MINIMAL + "extends: ../linked/base.yaml", "recipes/code")
    write(1, 2, "a" * 40, "Count to ten.")
    repository.commit()
    assert diff("--site", "sites/prod.yaml") == {}
    write(2, 3, "b" * 40, "Count to nine.")
    found = settings(diff("--site", "sites/prod.yaml")["code"])
    assert found.pop("smoke.workload")[2] == "shared/deep.yaml:3"
    assert found == {
        "speculation.revision": ("a" * 40, "b" * 40, "specrecipe.lock"),
        "vllm.args.seed": ("1", "2", "shared/deep.yaml:2"),
        "kubernetes.replicas": (2, 3, "sites/prod.yaml:2"),
    }


def test_what_git_does_not_hold_is_taken_as_it_is(
    diff, repository, write_recipe, tmp_path_factory, tmp_path, monkeypatch
):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "site.yaml").write_text("extends: base.yaml")
    (outside / "base.yaml").write_text("kubernetes: {replicas: 7}")
    write_recipe("*.txt", ".gitignore"), write_recipe("Count to ten.", "recipes/own.txt")
    write_recipe(MINIMAL + "smoke: {workload: own.txt}", "recipes/code")
    repository.commit()
    monkeypatch.chdir(outside)
    assert diff("--site", "site.yaml", paths=[tmp_path / "recipes"]) == {}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"vllm": {"args": {"max-num-seqs": 8}}}, {"vllm": {"args": {"--max_num_seqs": "8"}}}),
        ({}, {"kubernetes": {"replicas": 1}, "hardware": {"gpu": "mi300x"}, "tune": {"max_launches": 3}}),
        ({"speculation": {"method": "none"}}, {"speculation": {"method": "none", "proposal_length": 9}}),
    ],
)
def test_another_spelling_is_no_change(before, after, change):
    assert change(before, after) is None


HOSTS = {"route": {"gateway": "a", "hostnames": "a.example.com"}}
GATED, OURS = {"gate": True}, {"replicas": 2, "selector": {"app": "ours"}}


@pytest.mark.parametrize(
    ("before", "after", "restarts", "downtime", "words"),
    [
        ({}, {"replicas": 2}, False, False, "No server restarts."),
        ({"gate": True, "replicas": 2}, {"replicas": 2}, True, False, "check-removed: The gate is turned off"),
        ({}, GATED, True, True, "the only server stops"),
        ({"namespace": "a"}, {"namespace": "b"}, True, True, "moves to another namespace."),
        ({}, {"service": {"name": "llm"}}, False, True, "http://code:8000 to http://llm:8000"),
        ({"route": {"gateway": "a"}}, {}, False, True, "its route is removed"),
        (HOSTS, {"route": {"gateway": "a", "hostnames": "b.example.com"}}, False, True, "answering to a.example.com"),
        (HOSTS, {"route": {"gateway": "a"}}, False, False, "No server restarts."),
        ({"service": {"patch": {"spec": {"type": "LoadBalancer"}}}}, {}, False, True, "no longer a LoadBalancer"),
        ({}, {"network_policy": {"allow": [{"namespace": "a"}]}}, False, False, "clients-refused: "),
        ({"replicas": 2}, OURS, True, True, "cannot-change-in-place: Kubernetes cannot change the selector"),
        (OURS, OURS | {"port": 81, "service": {"port": 8000}}, True, True, "old servers are cut off"),
        ({"replicas": 3}, {"autoscale": {"max": 4}}, False, False, "replicas-reset: "),
        (
            {"autoscale": "external"},
            {"autoscale": "external", "port": 81, "service": {"port": 8000}},
            True,
            True,
            "if the autoscaler",
        ),
        (
            {"monitoring": True},
            {"monitoring": True, "alerts": {"min_accepted_length": 1.2}},
            False,
            False,
            "from 1.5 to 1.2",
        ),
    ],
)
def test_restarts_and_downtime(before, after, restarts, downtime, words, change):
    found = change({"kubernetes": before}, {"kubernetes": after})
    assert (found["restarts"], found["downtime"]) == (restarts, downtime)
    assert words in f"{found['summary']} {warnings(found)}"


def test_a_floor_restarts_servers_only_where_the_gate_holds_it(change):
    def sides(key, kubernetes):
        return ({"kubernetes": kubernetes, "smoke": {"expect": {key: floor}}} for floor in (3, 2))

    cases = [("min_accepted_length", GATED), ("min_accepted_length", {}), ("min_tokens_per_second", GATED)]
    assert [change(*sides(*case))["restarts"] for case in cases] == [True, False, False]


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ({"min_speedup": {1: 2, 16: 1}}, "min_speedup is lowered from 2 to 1 at concurrency 16."),
        ({"min_speedup": None}, "min_speedup of 2 is removed."),
        ({"max_time_per_token_ms": 30}, "max_time_per_token_ms is raised from 20 to 30."),
        ({"min_speedup": 3, "max_time_per_token_ms": 10}, None),
    ],
)
def test_a_weaker_limit_is_a_warning(after, said, change):
    before = {"min_speedup": 2, "max_time_per_token_ms": 20}
    found = change(*({"smoke": {"concurrency": [1, 16], "expect": each}} for each in (before, before | after)))
    assert warnings(found) == (f"floor-lowered: smoke.expect.{said}" if said else "")


def test_gpus_nodes_flag_order_and_the_served_name(change):
    found = change({"hardware": {"tensor_parallel": 8}}, {"hardware": {"tensor_parallel": 16, "nodes": 2}})
    assert (found["before"]["gpus"], found["after"]["gpus"], found["downtime"]) == (8, 16, True)
    assert found["objects"]["Deployment code"] == "removed"
    group = {"hardware": {"tensor_parallel": 16, "nodes": 2}, "kubernetes": {"replicas": 2}}
    found = change(group | {"target": {"max_model_len": "8K"}}, group | {"target": {"max_model_len": "4K"}})
    assert (found["restarts"], found["downtime"], "more than 4,096 tokens" in warnings(found)) == (True, False, True)
    found = change({"vllm": {"env": {"A": "1", "B": "2"}}}, {"vllm": {"env": {"B": "2", "A": "1"}}})
    assert (found["restarts"], found["settings"], warnings(found)[:9]) == (True, [], "reordered")
    assert "served-name: " in warnings(change({}, {"target": {"model": "example/other"}}))
    assert warnings(change({}, {"vllm": {"args": {"served-model-name": ["code", "example/target"]}}})) == ""


def test_a_saved_baseline_that_no_longer_matches(cli, diff, repository, write_recipe):
    from tests.support.scripted_vllm import serve
    from tests.support.smoke_recipes import scripted_recipe

    recipe = scripted_recipe() | {"name": "code"}
    with serve(proposal_length=0) as server:
        cli(
            "smoke",
            write_recipe(recipe, "recipes/code"),
            "--url",
            server.url,
            "--baseline-only",
            "--save-baseline",
            "off.json",
        )
    recipe["smoke"]["baseline"] = "../off.json"
    write_recipe(recipe, "recipes/code")
    repository.commit()
    write_recipe(recipe | {"kubernetes": {"replicas": 2}}, "recipes/code")
    assert warnings(diff()["code"]) == ""
    write_recipe(recipe | {"vllm": {"version": "0.34.0"}}, "recipes/code")
    assert "baseline-mismatch: The baseline off.json does not match" in warnings(diff()["code"])


def test_no_secret_is_shown(cli, repository, write_recipe):
    container = {"name": "vllm", "env": [{"name": "API_TOKEN", "value": "hunter2"}]}
    sidecar = {"name": "logs", "args": ["--api-key", "hunter2"]}
    patch = {"pod_patch": {"spec": {"containers": [container, sidecar]}}, "secrets": {"hub_token": "our-token"}}
    write_recipe(
        recipe_with(vllm={"env": {"HF_TOKEN": "hunter2"}, "args": {"api-key": "hunter2"}}, kubernetes=patch),
        "recipes/code",
    )
    shown = cli("diff", "recipes").stdout
    assert ("hunter2" in shown, shown.count("***"), "our-token" in shown) == (False, 4, True)


def test_the_committed_output_shows_a_restart_that_another_release_causes(cli, diff, repository):
    cli("render", "recipes/code.yaml")
    deployment = Path("k8s/code/deployment.yaml")
    repository.commit()
    assert diff("--out", "k8s") == {}
    revision = deployment.read_text().partition("specrecipe/revision: ")[2].partition("\n")[0]
    repository.replace(deployment, revision, "0123abcd")
    repository.commit()
    assert diff() == {}
    assert [(one["restarts"], warnings(one)[:12]) for one in diff("--out", "k8s").values()] == [(True, "stale-output")]


def test_a_recipe_that_was_broken_is_remarked_on_and_one_that_is_broken_stops_it(cli, diff, repository, write_recipe):
    write_recipe(MINIMAL + "hardwear: {}", "recipes/code")
    ran = cli("diff", "recipes")
    assert (ran.exit_code, ran.stdout, "Did you mean hardware?" in ran.stderr) == (1, "", True)
    repository.commit()
    write_recipe(MINIMAL, "recipes/code")
    assert "unreadable-base: recipes/code.yaml:12: Unknown key" in warnings(diff()["code"])


def test_a_move_that_git_knows_of_is_followed(diff, repository, write_recipe):
    write_recipe("kubernetes: {namespace: prod}", "prod"), write_recipe("kind: Role", "recipes/role")
    repository.commit()
    repository.git("mv", "recipes", "models"), repository.git("mv", "prod.yaml", "eu.yaml")
    assert diff("--site", "eu.yaml", paths=["models"]) == {}


def test_a_path_may_be_gone_or_new_and_so_may_a_site(cli, diff, write_recipe):
    shutil.move("recipes", "models")
    assert diff(paths=["recipes", "models"]) == {}
    assert diff(paths=["recipes/code.yaml"])["code"]["change"] == "removed"
    assert (
        "prod.yaml is not in HEAD"
        in cli("diff", ".", "--site", write_recipe("kubernetes: {replicas: 2}", "prod")).stdout
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["recipes", "--base", "mian"], "git knows no commit mian"),
        (["recipes", "--base=--output=x"], "git knows no commit"),
        (["recipies"], "does not exist, and did not in HEAD"),
        (["empty"], "There is no recipe in empty"),
        (["recipes", "../outside"], "is not in the repository"),
    ],
)
def test_wrong_usage(words, said, cli, repository):
    Path("empty").mkdir()
    ran = cli("diff", *words)
    assert (ran.exit_code, said in ran.stderr) == (2, True), ran.stderr


def test_outside_a_repository(cli):
    assert "must be in a git repository" in cli("diff", "recipes").stderr
