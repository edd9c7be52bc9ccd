import pytest

from specrecipe.recipe import load_recipe
from specrecipe.recipe.edit import set_values

COMMENTED = """\
# Chat traffic.
---
recipe: 1
target: {model: "example/target"}

speculation:
    method: eagle3          # the best in May
    drafter: example/drafter
    proposal_length: 3      # tuned

# Two fit the budget.
hardware: {gpu: MI300X}
vllm:
    version: 0.30
smoke:
    concurrency:
        - 1
        - 16

# The end.
"""


def test_an_edit_changes_only_its_own_lines(write_recipe):
    path = write_recipe(COMMENTED)
    set_values(
        path,
        {
            ("speculation", "proposal_length"): 5,
            ("speculation", "schedule"): [[1, 8, 5], [9, 64, 2]],
            ("speculation", "drafter"): None,
            ("smoke", "expect", "min_tokens_per_second"): {1: 40, 16: 400.5},
        },
    )
    assert path.read_text() == (
        COMMENTED.replace("    drafter: example/drafter\n", "")
        .replace("3      # tuned\n", "5      # tuned\n    schedule: [[1, 8, 5], [9, 64, 2]]\n")
        .replace("- 16\n", "- 16\n    expect:\n        min_tokens_per_second: {1: 40, 16: 400.5}\n")
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edit_keeps_the_encoding_and_line_endings(encoding, tmp_path):
    path, windows = tmp_path / "recipe.yaml", COMMENTED.replace("\n", "\r\n")
    path.write_bytes(windows.encode(encoding))
    set_values(path, {("speculation", "proposal_length"): 4})
    assert path.read_bytes() == windows.replace("length: 3", "length: 4").encode(encoding)


def test_what_a_base_gives_is_removed_in_the_recipe_and_not_in_the_base(write_recipe):
    base_text = COMMENTED + "    expect: {min_tokens_per_second: {1: 40, 16: 400}}\n"
    base, path = write_recipe(base_text, "base"), write_recipe("recipe: 1\nextends: base.yaml\n")
    set_values(path, {("speculation", "drafter"): None, ("smoke", "expect", "min_tokens_per_second"): {1: 9}})
    recipe = load_recipe(path).recipe
    assert (recipe.speculation.drafter, recipe.smoke.expect.min_tokens_per_second) == (None, {1: 9})
    assert base.read_text() == base_text


def test_a_mapping_that_an_anchor_shares_changes_in_one_place(write_recipe):
    path = write_recipe(COMMENTED + "    expect: {min_speedup: &floors {1: 2}, min_tokens_per_second: *floors}\n")
    set_values(path, {("smoke", "expect", "min_tokens_per_second", 1): 50})
    expect = load_recipe(path).recipe.smoke.expect
    assert (expect.min_speedup, expect.min_tokens_per_second) == ({1: 2}, {1: 50})
