"""The engine and its output, whatever the rules."""

import json

import pytest

import specrecipe
from tests.support.recipes import MINIMAL

FAKED = MINIMAL.replace(
    "  proposal_length: 3\n",
    "  proposal_length: 3\n  options:\n    rejection_sample_method: synthetic\n    synthetic_acceptance_length: 2\n",
)
MANY_MISTAKES = """\
recipe: 1
target: {model: example/target, max_model_len: 32kb}
speculation:
  method: eagle3
  model: example/drafter
  proposal_lenght: 4
  tensor_parallel: 2
hardware: {gpu: mi300}
vllm:
  args: {port: 8000, tp: 2}
  env: [A=1]
"""


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def errors(*paths, **options):
    return [finding for finding in specrecipe.lint_paths(*paths, **options) if finding.severity == "error"]


@pytest.mark.parametrize("form", ["text", "github", "json"])
def test_every_mistake_is_reported_at_once(form, cli, write_recipe, snapshot):
    result = cli("lint", write_recipe(MANY_MISTAKES), "--format", form)
    assert result.exit_code == 1
    assert result.stdout + result.stderr == snapshot


def test_an_annotation_keeps_the_users_text_as_text(cli, write_recipe):
    path = write_recipe(MINIMAL + '"100%\\n::error::x": 1', "a,b.yaml")
    lines = cli("lint", path, "--format", "github").stdout.splitlines()
    assert all(line.startswith("::error file=a%2Cb.yaml,") for line in lines)
    assert "100%25%0A::error::x" in lines[-1]


def test_strict_fails_on_warnings(cli, write_recipe):
    path = write_recipe(MINIMAL + "  args:\n    enforce-eager:\n")
    assert (cli("lint", path).exit_code, cli("lint", path, "--strict").exit_code) == (0, 1)


@pytest.mark.parametrize("base", [FAKED, MINIMAL + "smoke: {request_count: 1}"])
def test_a_finding_in_a_base_points_there_and_appears_once(base, write_recipe):
    write_recipe("base: true\n" + base, "bases/shared.yaml")
    for name in ("one", "deeper/two"):
        write_recipe(f"recipe: 1\nextends: {'../' * name.count('/')}bases/shared.yaml", name)
    assert [finding.file for finding in errors(".")] == ["bases/shared.yaml"]


def test_a_folder_passes_over_other_yaml_but_not_a_misspelt_recipe(cli, write_recipe):
    write_recipe(MINIMAL, "good.yml")
    write_recipe("apiVersion: v1\nkind: Service", "service")
    write_recipe("{{ if .Values.x }}\nspec: [", "chart")
    write_recipe("extends: default\nrules: {}", "yamllint")
    write_recipe("kubernetes: {namespace: a}", "site")
    write_recipe("recpie: 1\nextends: good.yml", "misspelt")
    write_recipe("recipe: 1\ntarget: [", "broken")
    result = cli("lint", ".", "--format", "json")
    assert "Checked 3 recipes" in result.stderr
    assert "Passed over 4 other YAML files" in result.stderr
    failing = {one["file"] for one in json.loads(result.stdout)["findings"] if one["severity"] == "error"}
    assert failing == {"misspelt.yaml", "broken.yaml"}


def test_a_folder_takes_a_recipe_that_inherits_all_that_marks_one(write_recipe):
    write_recipe(MINIMAL, "base")
    write_recipe("extends: base.yaml\nhardware: {gpu: H100}", "child")
    write_recipe("kubernetes: {namespace: a}", "site")
    write_recipe("extends: site.yaml\nkubernetes: {replicas: 2}", "big-site")
    assert [finding.file for finding in errors(".")] == ["child.yaml"]


def test_each_link_in_a_folder_counts_and_a_broken_one_is_reported(cli, write_recipe, tmp_path):
    write_recipe(MINIMAL, "chat")
    for link, target in {"canary.yaml": "chat.yaml", "moved.yaml": "absent.yaml", ".#chat.yaml": "editor"}.items():
        (tmp_path / link).symlink_to(target)
    assert "Checked 3 recipes" in cli("lint", ".").stderr
    assert [(finding.file, finding.rule) for finding in errors(".")] == [("moved.yaml", "unreadable-file")]


@pytest.mark.parametrize("path", [".", "absent.yaml"])
def test_nothing_to_check_is_not_a_pass(path, cli):
    assert cli("lint", path).exit_code == 2


def test_two_recipes_of_one_name_collide_and_one_named_twice_does_not(write_recipe):
    first = write_recipe(MINIMAL, "a/chat.yaml")
    assert errors(first, "a") == []
    write_recipe(MINIMAL, "b/chat.yaml")
    assert [(finding.file, finding.rule) for finding in errors(".")] == [("b/chat.yaml", "name-collision")]


@pytest.mark.parametrize(
    ("before", "after", "suppressed"),
    [
        ("synthetic\n", "synthetic  # specrecipe: ignore[RULE] a load test\n", True),
        ("  options:", "  # specrecipe: ignore[empty-value, RULE] a load test\n  options:", True),
        ("recipe: 1", "# specrecipe: ignore[RULE] a load test\nrecipe: 1", True),
        ("0.35.0\n", "0.35.0\n# specrecipe: ignore[RULE] its key is gone\n", False),
        ("  options:", "    # specrecipe: ignore[RULE] a load test\n  options:", True),
        (": 3\n", ":\n    3  # specrecipe: ignore[RULE] for the key above\n", False),
        ("hardware:", "hardware:  # specrecipe: ignore[RULE] the wrong key", False),
        ("synthetic\n", "synthetic  # specrecipe: ignore[empty-value] another rule\n", False),
        ("synthetic\n", "synthetic  # specrecipe: ignore[RULE]\n", False),
    ],
)
def test_a_comment_with_a_reason_suppresses_its_rule_at_its_key(before, after, suppressed, write_recipe):
    (fault,) = errors(write_recipe(FAKED))
    assert bool(errors(write_recipe(FAKED.replace(before, after.replace("RULE", fault.rule))))) != suppressed


def test_a_recipe_can_suppress_what_it_inherits(write_recipe):
    (fault,) = errors(write_recipe(FAKED, "base"))
    assert errors(write_recipe(f"recipe: 1\nextends: base.yaml  # specrecipe: ignore[{fault.rule}] a load test")) == []


@pytest.mark.parametrize("form", ["text", "github", "json", "sarif"])
@pytest.mark.parametrize(
    "line",
    [
        "  args: {api-key: swordfish1, port: 1}",
        "  args: {api-key: swordfish1, max-num-seq: 1}",
        "  env: [HF_TOKEN=swordfish1]",
        "  env: HF_TOKEN=swordfish1",
        "  env: {OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Bearer swordfish1', 1A: 1}",
        "  env: {OTEL_EXPORTER_OTLP_HEADERS: x-key=swordfish1, VLLM_MISSPELT: 1}",
        "  args: --api-key swordfish1",
        "  args: {api-key swordfish1: true}",
        "  env: {HF_TOKEN: 'swordfish1}",
    ],
)
def test_a_secret_is_not_repeated_in_any_finding(line, form, cli, write_recipe):
    result = cli("lint", write_recipe(MINIMAL + line), "--format", form)
    assert result.exit_code == 1
    assert "swordfish1" not in result.stdout + result.stderr


def test_no_mark_is_drawn_where_a_mask_has_shifted_the_line(cli, write_recipe):
    result = cli("lint", write_recipe(MINIMAL + "  args: {api-key: swordfish1, port: 1, seed: 1234567890}"))
    assert "12 |   args: {api-key: ***, port: 1, seed: 1234567890}\n      = " in result.stdout
