"""Files as people and editors really write them."""

import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.recipe import RecipeError, load_recipe
from tests.support.recipes import MINIMAL

ANCHORED = MINIMAL.replace("  gpu: MI300X", "  <<: [{gpu: MI300X}, {gpu: cpu, nodes: &one 1}]\n  data_parallel: *one")


@pytest.mark.parametrize(
    "data",
    [
        *(MINIMAL.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        MINIMAL.replace("\n", "\r\n").encode("utf-16"),
        MINIMAL.replace("\n", "\r").encode(),
        f"# chat\n---\n{MINIMAL}...\n".encode(),
        f"%YAML 1.1\n---\n{MINIMAL}---\n".encode(),
        ANCHORED.encode(),
        MINIMAL.replace("MI300X", "mi300x").replace("eagle3", "EAGLE-3").encode(),
        MINIMAL.replace("MI300X", "AMD Instinct MI300X").encode(),
        MINIMAL.replace(": 3", ': "3"').replace(": 1", ": '1'").encode(),
        MINIMAL.replace("0.35.0", "0.35").encode(),
        MINIMAL.replace("0.35.0", "!!str v0.35.0").encode(),
        f"{MINIMAL}kubernetes: {{monitoring: off}}\nsmoke:\n".encode(),
    ],
    ids=count(),
)
def test_the_form_of_a_file_does_not_change_the_recipe(data, write_recipe, tmp_path):
    (tmp_path / "recipe.yml").write_bytes(data)
    assert load_recipe(tmp_path / "recipe.yml").recipe == load_recipe(write_recipe(MINIMAL)).recipe


@pytest.mark.parametrize(
    ("written", "tokens"),
    [("32k", 32000), ("32K", 32768), ("1.5k", 1500), ("1M", 2**20), ("32_768", 32768), ("-1", "auto")],
)
def test_sizes_mean_what_they_mean_to_vllm(written, tokens, write_recipe):
    path = write_recipe(MINIMAL.replace("target:\n", f"target:\n  max_model_len: {written}\n"))
    assert load_recipe(path).recipe.target.max_model_len == tokens


def test_a_colon_between_brackets_needs_no_quotes(write_recipe):
    vllm = "vllm: {version: 0.30, image: rocm/vllm:latest, env: {URL: http://proxy:80/?a=b, A: &a 'true', B: *a}}"
    loaded = load_recipe(write_recipe(MINIMAL.replace("vllm:\n  version: 0.35.0", vllm)))
    assert (loaded.recipe.vllm.version, loaded.recipe.vllm.image) == ("0.30.0", "rocm/vllm:latest")
    assert loaded.recipe.vllm.env == {"URL": "http://proxy:80/?a=b", "A": "true", "B": "true"}
    assert loaded.locate(("vllm", "image")).text == "image: rocm/vllm:latest"


def test_a_version_keeps_its_trailing_zero(write_recipe):
    assert load_recipe(write_recipe(MINIMAL.replace("0.35.0", "0.30"))).recipe.vllm.version == "0.30.0"


def test_yes_is_a_boolean_only_where_one_is_expected(write_recipe):
    request = "{stop: [no], temperature: 0.50, chat_template_kwargs: {enable_thinking: no, effort: off}}"
    recipe = load_recipe(write_recipe(f"{MINIMAL}kubernetes: {{monitoring: yes}}\nsmoke:\n  request: {request}")).recipe
    assert recipe.kubernetes.monitoring is True
    assert recipe.smoke.request == {
        "stop": ["no"],
        "temperature": 0.5,
        "chat_template_kwargs": {"enable_thinking": False, "effort": "off"},
    }


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        (MINIMAL + "hardware: {gpu: cpu}", 12, "Duplicate key hardware: line 8"),
        (MINIMAL + "  args: {max-num-seqs: 1, max_num_seqs: 2}", 12, "Duplicate key max_num_seqs"),
        (MINIMAL.replace("  gpu", "\tgpu"), 9, "tab"),
        (MINIMAL.replace("  drafter", "\tdrafter"), 6, "tab"),
        (MINIMAL + "smoke: {expect: {min_acceptance_rate: 80}}", 12, "For 80%, write 0.8"),
        (f"{MINIMAL}---\n{MINIMAL}", 13, "second YAML document"),
        (MINIMAL.replace("example/target", '"example/target'), 3, "quotes and brackets are closed"),
        (MINIMAL.replace("recipe: 1", "recipe: 2\nfrom_the_future: true"), 1, "upgrade specrecipe"),
        (MINIMAL.replace("MI300X", "MI300X\x07"), 9, "control character"),
        (MINIMAL.replace("example/target", "!include x"), 3, "tag !include"),
        (MINIMAL.replace("example/target", "a/b/c"), 3, "neither a hub model nor a folder"),
        (MINIMAL + "name: ../outside", 12, "lower-case letters"),
        (MINIMAL + "extends: recipe.yaml", 12, "circle"),
        (MINIMAL + "extends: catalogue:gema4-mtp", 12, "Did you mean catalogue:gemma4-mtp?"),
        (MINIMAL + "extends: catalogue:../k8s/site", 12, "has no recipe"),
        (MINIMAL + '  env: {A: "\\0"}', 12, "NUL"),
        (MINIMAL + "  args: {speculative_config.method: mtp}", 12, "has its own key in the recipe"),
        (
            MINIMAL.replace("  drafter", "  options: {num-speculative-tokens: 2}\n  drafter"),
            6,
            "proposal_length instead",
        ),
        (MINIMAL + "tune: {candidates: [{method: ngram, options: {model: ngram}}]}", 12, "just remove it"),
        (MINIMAL + "tune: {candidates: [{method: ngram, options: {num_speculative_tokens: 3}}]}", 12, "tune finds the"),
        ("vllm serve example/target", 1, "specrecipe import"),
        ("# nothing yet", 1, "empty"),
        (MINIMAL.replace("recipe: ", "recipe:\xa0"), 1, "no-break space"),
        (MINIMAL.replace("drafter: ", "drafter:\xa0"), 6, "no-break space"),
        (MINIMAL + "<<<<<<< HEAD\nname: a\n=======\nname: b\n>>>>>>> theirs", 12, "merge conflict"),
        (MINIMAL + "  env: {A: b:c}\nsmoke: {requests: 1\ntune: {}", 13, "brackets are closed"),
        ("{recipe: 1, a: b:c}\n...\n%YAML 1.9\n---\n", 1, "Not valid YAML"),
        (re.sub(r"speculation:(\n .*)+", "speculation: off", MINIMAL), 4, "method: none"),
        (f"```yaml\n{MINIMAL}```", 1, "Markdown fence"),
    ],
    ids=count(),
)
def test_a_wrong_form_is_named_with_its_line(text, line, says, write_recipe):
    with pytest.raises(RecipeError) as refusal:
        load_recipe(write_recipe(text))
    (problem,) = refusal.value.problems
    assert problem.location.line == line
    assert says in f"{problem.message} {problem.remedy}"


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (
            "kubernetes: {volumes: {models: {claim: a, path: /a, zzz: 1}}}",
            "The keys here are claim, path, sub_path, read_only.",
        ),
        ("kubernetes: {volumes: {models: {claim: a, path: /a, readOnly: true}}}", "Did you mean read_only?"),
        ("kubernetes: {volumes: {models: {clam: a, path: /a}}}", "Did you mean claim?"),
        ("kubernetes: {volumes: {models: {claim: a, path: /a, name: a}}}", "Did you mean name at the top level?"),
        ("kubernetes: {cache: {sub_path: a}}", "The keys here are claim."),
        (
            "kubernetes: {placement: {tolerations: [{key: a, zzz: 1}]}}",
            "The keys here are key, operator, value, effect.",
        ),
        ("kubernetes: {network_policy: {allow: [{namespace: a, zzz: 1}]}}", "The keys here are namespace, labels."),
        ("kubernetes: {secrets: {api_key: {name: a, zzz: 1}}}", "The keys here are name, key."),
        ("kubernetes: {autoscale: {max: 3, zzz: 1}}", "The keys here are min, max, requests_per_replica, prometheus."),
        ("tune: {candidates: [{method: ngram, drafer: a/b}]}", "Did you mean drafter?"),
        (
            "tune: {candidates: [{method: eagle3, model: a/b}]}",
            "Did you mean drafter? With ngram or suffix, which load no model, just remove it.",
        ),
        ("tune: {candidates: [{method: ngram, num_speculative_tokens: 3}]}", "Did you mean proposal_lengths?"),
        ("tune: {candidates: {method: ngram, drafer: a/b}}", "Did you mean drafter?"),
    ],
    ids=count(),
)
def test_an_unknown_key_in_a_nested_section_gets_the_keys_of_that_section(text, remedy, write_recipe):
    with pytest.raises(RecipeError) as refusal:
        load_recipe(write_recipe(MINIMAL + text))
    assert [(problem.rule, problem.remedy) for problem in refusal.value.problems] == [("unknown-key", remedy)]


def test_a_legacy_code_page_is_not_guessed(tmp_path):
    (tmp_path / "old.yaml").write_bytes(f"{MINIMAL}# café".encode("cp1252"))
    with pytest.raises(RecipeError, match="line 12 is not valid UTF-8"):
        load_recipe(tmp_path / "old.yaml")


FULL = f"""{MINIMAL}\
  args: {{a: [1, 2], compilation-config: {{mode: 3}}}}
  env: {{A: &a true, B: *a}}
kubernetes: {{replicas: 2, secrets: {{api_key: key}}}}
smoke: {{concurrency: [1, 2], expect: {{min_tokens_per_second: {{1: 4, 2: 8}}}}}}
""".encode()
NOISE = st.binary(max_size=4) | st.sampled_from(
    [b"[]", b"{}", b"~", b"<<: ", b"*a", b"!", b"? ", b"- ", b"a:b", b"9" * 5000]
)


@settings(max_examples=150)
@given(edits=st.lists(st.tuples(st.integers(0, len(FULL)), st.integers(0, 12), NOISE), min_size=1, max_size=3))
def test_no_bytes_cause_a_traceback(edits, cli, tmp_path_factory):
    data = FULL
    for start, length, noise in edits:
        data = data[:start] + noise + data[start + length :]
    path = tmp_path_factory.getbasetemp() / "noise.yaml"
    path.write_bytes(data)
    assert cli("lint", path).exit_code in (0, 1)
