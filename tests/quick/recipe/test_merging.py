import pytest

from specrecipe.recipe import RecipeError, load_recipe
from tests.support.recipes import MINIMAL

BASE = f"""{MINIMAL}\
  args: {{max_num_seqs: 64, enforce-eager: true}}
name: inherited
base: true
smoke:
  concurrency: [1, 16]
  expect: {{min_accepted_length: 2, min_tokens_per_second: {{1: 40, 16: 400}}}}
"""


@pytest.fixture
def child(write_recipe):
    def load(text, base=BASE, site=None):
        write_recipe(base, "bases/base.yaml")
        path = write_recipe(f"recipe: 1\nextends: bases/base.yaml\n{text}", "llama-3.3.yaml")
        return load_recipe(path, site and write_recipe(site, "sites/site.yaml"))

    return load


def test_mappings_merge_lists_replace_and_null_removes(child):
    recipe = child(
        "vllm: {args: {--max-num-seqs: 8, enforce-eager: null, seed: 1}}\n"
        "smoke: {concurrency: [1], expect: {min_tokens_per_second: {16: null}}}"
    ).recipe
    assert recipe.vllm.args == {"max-num-seqs": "8", "seed": "1"}
    assert recipe.vllm.version == "0.35.0"
    assert list(recipe.smoke.concurrency) == [1]


def test_the_name_comes_from_the_file_and_is_never_inherited(child):
    loaded = child("", site="name: from-site")
    assert (loaded.recipe.name, loaded.recipe.base) == ("llama-3-3", False)
    assert [(one.severity, one.location.file.name) for one in loaded.remarks] == [("warning", "site.yaml")]


@pytest.mark.parametrize("in_site", [False, True])
@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("smoke:  # floors\n  # requests: 8", ["smoke has no value, so its inherited value is removed."]),
        ("vllm:\n  args:\n", ["vllm.args has no value, so its inherited value is removed."]),
        ("vllm:\n  args:\n    enforce-eager:", ["vllm.args.enforce-eager has no value, so the flag is left out."]),
        (
            "vllm: {args: {hf-overrides: {a: null}}}",
            ["vllm.args.hf-overrides.a is null, so it is left out of the JSON."],
        ),
        ("smoke: null\nvllm: {args: {enforce-eager: ~, seed: null}}", []),
        ("kubernetes:\n  # replicas: 2", []),
    ],
)
def test_a_null_that_looks_unintended_is_a_warning(text, says, in_site, child):
    loaded = child("", site=text) if in_site else child(text)
    assert [one.message for one in loaded.remarks if one.severity == "warning"] == says


def test_another_method_drops_the_inherited_drafter_and_options(child):
    base = BASE.replace("  proposal_length", "  revision: abc\n  options: {quantization: fp8}\n  proposal_length")
    kept = child("speculation: {method: EAGLE-3}", base).recipe.speculation
    changed = child("speculation: {method: ngram}", base).recipe.speculation
    assert (kept.drafter, kept.revision, kept.options) == ("example/drafter", "abc", {"quantization": "fp8"})
    assert (changed.drafter, changed.revision, changed.options, changed.proposal_length) == (None, None, {}, 3)


def test_another_model_drops_the_inherited_revision(child):
    base = BASE.replace("target:\n", "target:\n  revision: abc\n")
    assert child("target: {model: example/other}", base).recipe.target.revision is None


def test_the_site_is_merged_last(child):
    loaded = child("hardware: {gpu: MI325X}", site="hardware: {gpu: MI355X}")
    assert loaded.recipe.hardware.gpu == "MI355X"
    assert loaded.locate(("hardware", "gpu")).file.name == "site.yaml"
    assert loaded.locate(("target", "model")).file.name == "base.yaml"


def test_off_is_one_line_even_beside_broken_leftovers(child):
    loaded = child("speculation: {method: none, proposal_length: many}")
    assert not loaded.recipe.speculation.enabled
    assert loaded.recipe.smoke.expect.min_accepted_length is None
    assert loaded.recipe.smoke.expect.min_tokens_per_second is not None
    (note,) = loaded.remarks
    assert note.severity == "note"
    assert "speculation.proposal_length, smoke.expect.min_accepted_length" in note.message


def test_a_relative_path_starts_from_the_file_that_wrote_it(child):
    base = BASE.replace("example/target", "./weights").replace("enforce-eager: true", "chat-template: ./chat.jinja")
    recipe = child("", base, site="speculation: {drafter: ../../drafter}").recipe
    assert (recipe.target.model, recipe.speculation.drafter) == ("./bases/weights", "../drafter")
    assert recipe.vllm.args["chat-template"] == "./chat.jinja"


def test_a_change_leaves_the_shared_base_alone(child):
    loaded = child("")
    assert loaded.changed({"vllm": {"args": {"max-num-seqs": 2}}}).recipe.vllm.args["max-num-seqs"] == "2"
    assert not loaded.without_speculation().recipe.speculation.enabled
    assert child("").recipe == loaded.recipe


def test_a_catalogue_recipe_can_be_extended(write_recipe):
    recipe = load_recipe(write_recipe("recipe: 1\nextends: catalogue:gemma4-mtp\n", "mine")).recipe
    assert (recipe.name, recipe.target.model) == ("mine", "google/gemma-4-26B-A4B-it")


def test_a_base_is_not_a_recipe(write_recipe):
    with pytest.raises(RecipeError, match="This is a base"):
        load_recipe(write_recipe(BASE))
