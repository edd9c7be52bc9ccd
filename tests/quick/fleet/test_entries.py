import json

import pytest

from specrecipe import lint_paths, load_recipe
from tests.support.recipes import MINIMAL

PROD = "kubernetes: {namespace: prod, replicas: 2}\n"
FIVE = "recipes:\n  chat: {kubernetes: {replicas: 5}}\n"


def found(rule, *paths, site="prod.yaml"):
    return [finding for finding in lint_paths(*paths or ["recipes"], site=site) if finding.rule == rule]


def errors(*paths, site=None):
    return [(one.file, one.line, one.message) for one in lint_paths(*paths, site=site) if one.severity == "error"]


def replicas(name, *sites):
    return load_recipe(f"recipes/{name}.yaml", sites).recipe.kubernetes.replicas


def test_an_entry_merges_after_the_rest_of_its_file_and_before_the_next_file(write_recipe):
    prod, later = write_recipe(FIVE + PROD, "prod"), write_recipe("kubernetes: {replicas: 7}", "later")
    assert [replicas("chat", prod), replicas("code", prod)] == [5, 2]
    assert [replicas("chat", prod, later), replicas("chat", later, prod)] == [7, 5]
    assert load_recipe("recipes/chat.yaml", prod).recipe.kubernetes.namespace == "prod"


def test_an_entry_goes_by_the_recipes_name_and_merges_as_any_file_does(write_recipe):
    recipe = write_recipe(MINIMAL + "  args: {max-num-seqs: 8, seed: 1}\nname: chat\n", "other")
    entry = {"vllm": {"args": {"max_num_seqs": 9, "seed": None}}, "speculation": {"method": "ngram"}}
    site = write_recipe({"recipes": {"chat": entry | {"smoke": {"workload": "own.txt"}}, "other": None}}, "sites/prod")
    merged = load_recipe(recipe, site).recipe
    assert (merged.vllm.args, merged.speculation.drafter) == ({"max-num-seqs": "9"}, None)
    assert merged.smoke.workload == "./sites/own.txt"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("recipes: [chat]", 1, "recipes must be a mapping"),
        ("recipes:\n  chat: 5", 2, "recipes.chat must be a mapping"),
        ("recipes:\n  chat:\n    name: talk", 3, "name cannot be set in a site file's entry"),
        ("recipes:\n  chat:\n    extends: other.yaml", 3, "extends cannot be set"),
        ("recipes:\n  chat:\n    replicas: 5", 3, "Unknown key replicas"),
        ("recipes:\n  chat:\n    kubernetes: {replicas: many}", 3, "must be a whole number"),
    ],
)
def test_a_mistake_points_at_its_line_with_or_without_the_recipes(text, line, words, write_recipe):
    write_recipe(text, "prod")
    for file, at, message in (errors("recipes", site="prod.yaml")[0], errors("prod.yaml")[0]):
        assert (file, at) == ("prod.yaml", line)
        assert words in message


def test_entries_belong_in_a_site_file_which_passes_as_a_base(write_recipe, cli):
    write_recipe(PROD + FIVE, "prod")
    assert "Checked 2 recipes and 1 base" in cli("lint", ".").stderr
    assert errors(".") == []
    assert "belongs in a site file" in errors(write_recipe(MINIMAL + FIVE, "own"))[0][2]
    assert "belongs in a site file" in errors(write_recipe(MINIMAL + "extends: prod.yaml", "child"))[0][2]
    assert "Did you mean recipe?" in cli("lint", write_recipe(MINIMAL.replace("recipe:", "recipes:"), "typo")).stdout


def test_an_entry_of_no_recipe_is_a_warning_however_many_recipes_are_named(write_recipe, tmp_path):
    write_recipe(FIVE + "  coed: {kubernetes: {replicas: 4}}\n  embed: {kubernetes: {replicas: 4}}\n", "prod")
    write_recipe(MINIMAL, "elsewhere/embed")
    for path in ("recipes", "recipes/code.yaml"):
        assert [(one.line, one.remedy[:18]) for one in found("unknown-recipe", path)] == [
            (3, "Did you mean code?"),
            (4, "Correct the name, "),
        ]
    (tmp_path / ".git").mkdir()
    assert [one.line for one in found("unknown-recipe")] == [3]
    write_recipe("recipe: 1\ntarget: [", "recipes/coed")
    assert found("unknown-recipe") == []


def test_an_override_is_noted_once_on_the_sites_line_and_render_shows_it(write_recipe, cli):
    write_recipe(PROD, "prod")
    [note] = found("site-override")
    assert (note.file, note.severity) == ("prod.yaml", "note")
    assert "kubernetes.replicas of chat, which is set in recipes/chat.yaml:13" in note.message
    assert "site-override" in cli("render", "recipes", "--site", "prod.yaml", "--as", "argv").stderr
    write_recipe(MINIMAL + "kubernetes: {replicas: 4}", "recipes/code")
    assert ["chat and code" in one.message for one in found("site-override")] == [True]


@pytest.mark.parametrize(
    ("own", "site", "is_noted"),
    [
        ("kubernetes: {replicas: 3}", PROD + FIVE, False),
        ("kubernetes: {replicas: 3}", FIVE, False),
        ("kubernetes: {replicas: 2, gate: yes}", "kubernetes: {replicas: 2, gate: true}", False),
        ("kubernetes: {replicas: 3}  # specrecipe: ignore[site-override] small cluster", PROD, False),
        ("extends: ../common.yaml", PROD, False),
        ("kubernetes: {replicas: 3}", "kubernetes: null", True),
        ("smoke: {expect: {min_speedup: {1: 2}}}", "smoke: {expect: {min_speedup: 1}}", True),
        ("", "extends: common.yaml\n" + PROD, True),
        (
            "kubernetes: {pod_patch: {spec: {containers: [{name: vllm, env: [{name: A, value: a}]}]}}}",
            "kubernetes: {pod_patch: {spec: {containers: [{name: vllm, env: [{name: B, value: b}]}]}}}",
            False,
        ),
    ],
)
def test_what_counts_as_an_override(own, site, is_noted, write_recipe):
    write_recipe(FIVE if "extends" in site else "base: true\nkubernetes: {replicas: 9}", "common")
    write_recipe(MINIMAL + own, "recipes/chat")
    write_recipe(site, "prod")
    assert len(found("site-override")) == is_noted


def test_an_entry_that_undoes_turning_speculation_off_is_noted(write_recipe):
    write_recipe(MINIMAL.replace("eagle3", "none"), "recipes/chat")
    write_recipe("recipes: {chat: {speculation: {method: ngram}}}", "prod")
    assert [(one.severity, "turns it on again" in one.message) for one in found("site-override")] == [("warning", True)]


def test_two_recipes_cannot_share_a_service_in_one_namespace(write_recipe):
    write_recipe("recipes: {code: {kubernetes: {service: {name: chat}}}}", "prod")
    assert [(one.file, one.severity) for one in found("name-collision")] == [("prod.yaml", "error")]
    write_recipe("recipes: {code: {kubernetes: {service: {name: chat}, namespace: other}}}", "prod")
    assert found("name-collision") == []


def test_a_suppression_in_an_entry_covers_that_recipe_alone(write_recipe):
    gate = "    kubernetes: {gate: true, replicas: 1}"
    write_recipe(f"recipes:\n  chat:  # specrecipe: ignore[no-fallback] a toy\n{gate}\n  code:\n{gate}\n", "prod")
    assert [one.line for one in found("no-fallback")] == [5]


def test_the_editors_schema_takes_entries(cli):
    from jsonschema import Draft202012Validator

    accepts = Draft202012Validator(json.loads(cli("schema").stdout)).is_valid
    assert accepts({"recipes": {"chat": {"kubernetes": {"replicas": 5}}}})
    assert not accepts({"recipes": {"chat": {"kubernetes": {"replica": 5}}}})
    assert not accepts({"recipes": {"chat": {"name": "talk"}}})
