"""Programs written against a release keep working, and its recipes render the same servers."""

import json
import re

import pytest

import specrecipe
from tests.support.paths import ROOT
from tests.support.releases import AS_RELEASED, RELEASED, contract, servers_of

SERVERS = [json.loads(line) for line in (RELEASED / "servers.jsonl").read_text().splitlines()]


def test_every_released_name_is_still_there():
    assert set((RELEASED / "contract.txt").read_text().splitlines()) - set(contract()) == set()


@pytest.mark.parametrize("released", SERVERS, ids=lambda row: row["recipe"] + "-on-a-site" * row["site"])
def test_a_shipped_recipe_renders_the_same_command_and_but_for_the_upgrades_the_same_objects(released, write_recipe):
    site = ("--site", ROOT / "k8s" / "site.yaml") if released["site"] else ()
    now = servers_of(ROOT / "recipes" / f"{released['recipe']}.yaml", *site, "--site", write_recipe(AS_RELEASED, "old"))
    assert (now["argv"], now["env"]) == (released["argv"], released["env"])
    assert list(map(less_additions, now["objects"])) == list(map(less_additions, released["objects"]))


def less_additions(one):
    """The alerts on pods, and the time for ranks to meet, which no patch can take back."""
    text = json.dumps(one)
    if one["kind"] == "LeaderWorkerSet":
        text = re.sub(r', "--(cpu-)?distributed-timeout-seconds", "\d+"|(?<=revision": ")\w+', "", text)
    one = json.loads(text)
    return one["spec"]["groups"][0] if one["kind"] == "PrometheusRule" else one


def test_a_program_written_for_the_released_python_api_runs(write_recipe):
    path, site = RELEASED / "project" / "plain.yaml", write_recipe({"vllm": {"env": {"TZ": "UTC"}}}, "site")
    for given in (site, str(site)):
        plan = specrecipe.build_plan(loaded=specrecipe.load_recipe(path=str(path), site=given))
        assert (plan.name, plan.env, plan.served_name) == ("plain", {"TZ": "UTC"}, "org/target")
    assert plan.image == "vllm/vllm-openai-rocm:v0.35.0"
    assert plan.baseline().argv == [*plan.argv[:7], "--enforce-eager"]

    fields = ("a.yaml", 1, 2, "note", "no-floor", "A message.", "A remedy.", "")
    assert len({specrecipe.Finding(*fields), specrecipe.Finding(*fields)}) == 1
    rules = [finding.rule for finding in specrecipe.lint_paths(path, site=site)]
    assert rules == ["not-checked", "batch-without-graph", "no-floor"]

    with pytest.raises(specrecipe.RecipeError) as raised:
        specrecipe.load_recipe(write_recipe("recipe: 1"))
    assert isinstance(raised.value, specrecipe.SpecrecipeError)
    assert ("target is missing" in raised.value.message, raised.value.remedy) == (True, "")


def test_a_plan_is_built_without_reading_its_checkpoints(write_recipe):
    write_recipe("{broken", "weights/config.json")
    path = write_recipe({"recipe": 1, "extends": "catalogue:smollm2-cpu", "target": {"model": "./weights"}})
    assert specrecipe.build_plan(specrecipe.load_recipe(path), path.parent).argv[2] == "./weights"
