"""The inputs in ../shared/cases/lint, most of which retell a public report, through `import` and then `lint`."""

import re
import shutil

import pytest

from specrecipe.lint import lint_paths
from tests.support.paths import SHARED_CASES

# What each must draw. A case that names a release must draw none of it on the latest, and no error.
OUTCOMES = {
    "tokenizer-mode": {},
    "draft-moe-backend": {"unquantized-experts": "warning"},
    "offline": {"offline-without-checkpoints": "error"},
    "state-blocks": {"memory-fit": "error"},
    "sleep": {"sleep-discards-drafter": "note"},
    "speculator-as-model": {},
    "selector-against-gpu": {"selector-against-gpu": "error"},
    "schedule-data-parallel-0.34": {"ignored-schedule": "warning"},
    "eagle3-rope-0.24": {"drafter-context": "warning"},
    # Its block is 1,072 tokens, which fits in the step of 2,048. An 8-bit cache doubles the block: see below.
    "mamba-align-0.24": {},
    "adaptive-0.30": {"known-defect": "error"},
    "yarn-0.30": {"unshared-rope": "warning"},
    "object-store-0.23": {"object-store": "error"},
    "flash-attn-drafter": {"unknown-backend": "error"},
    "shuffled-kv": {"cache-layout": "error"},
    "sparse-without-aiter": {"sparse-without-aiter": "error"},
    "graph-cap": {"batch-without-graph": "warning"},
    "graph-default-limit": {"batch-without-graph": "warning"},
    "partial-drafter-causality": {"not-checked": "note"},
    "unknown-checkpoint": {"drafter-vocabulary": "error", "drafter-width": "error"},
    "misspelt-drafter": {"misspelt-checkpoint": "warning"},
}
RELEASE_IN_NAME = re.compile(r"-(0\.\d+)$")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not (SHARED_CASES / "lint").is_dir():
        pytest.skip("the cases in ../shared/cases are absent")
    return shutil.copytree(SHARED_CASES / "lint", tmp_path_factory.mktemp("cases") / "lint", copy_function=shutil.copy)


@pytest.fixture
def recipe_of(cases, cli, write_recipe, tmp_path):
    def imported(name, version=None, more=""):
        if (cases / f"{name}.yaml").exists():
            return cases / f"{name}.yaml"
        if not (tmp_path / "standin").exists():
            (tmp_path / "standin").symlink_to(cases / "standin")
        script = write_recipe(f"{(cases / f'{name}.sh').read_text().rstrip()} {more}\n", "serve.sh")
        result = cli("import", script, "--gpu", "MI300X", *(["--vllm-version", version] if version else []))
        assert result.exit_code == 0, result.stderr
        return write_recipe(result.stdout)

    return imported


def drawn(path, rules=()):
    """Every error, and whatever these rules say."""
    return {one.rule: one.severity for one in lint_paths(path) if one.rule in rules or one.severity == "error"}


def test_every_case_has_an_outcome(cases):
    assert {path.stem for path in cases.iterdir() if path.is_file()} == OUTCOMES.keys()


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_case_draws_its_outcome(name, recipe_of):
    outcome, release = OUTCOMES[name], RELEASE_IN_NAME.search(name)
    assert drawn(recipe_of(name, release and f"{release[1]}.0"), outcome) == outcome
    if release:
        assert drawn(recipe_of(name), outcome) == {}


def test_the_aligned_block_outgrows_the_step_with_an_8_bit_cache(recipe_of):
    assert drawn(recipe_of("mamba-align-0.24", "0.24.0", "--kv-cache-dtype fp8")) == {"state-cache": "error"}
    assert drawn(recipe_of("mamba-align-0.24", None, "--kv-cache-dtype fp8")) == {}


def test_a_speculator_that_is_served_as_the_model_speculates(recipe_of):
    recipe = recipe_of("speculator-as-model").read_text()
    assert "model: Qwen/Qwen3-32B\n" in recipe
    assert "method: eagle3\n" in recipe
    assert "drafter: RedHatAI/Qwen3-32B-speculator.eagle3\n" in recipe


def test_a_drafter_of_unknown_causality_leaves_its_backend_unchecked(recipe_of):
    said = [finding.message for finding in lint_paths(recipe_of("partial-drafter-causality"))]
    assert "Not checked for z-lab/Qwen3.5-27B-DFlash: its context, whether its attention backend supports it." in said


@pytest.mark.parametrize(("flag", "rule"), [("--online", "unreadable-checkpoint"), ("--locked", "unlocked-checkpoint")])
def test_a_misspelt_drafter_fails_online_and_locked(flag, rule, recipe_of, cli, hub):
    result = cli("lint", recipe_of("misspelt-drafter"), flag)
    assert result.exit_code == 1
    assert f":3:31: error[{rule}]" in result.stdout
