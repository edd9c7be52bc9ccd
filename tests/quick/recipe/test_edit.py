from pathlib import Path

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from specrecipe import SpecrecipeError
from specrecipe.recipe import load_recipe
from specrecipe.recipe.edit import edited
from specrecipe.recipe.reader import parse
from specrecipe.recipe.source import Source
from specrecipe.recipe.values import json_value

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


def set_values(path, values):
    path.write_bytes(edited(path, values))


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_an_edit_keeps_the_encoding_and_line_endings(encoding, mark, tmp_path):
    path, windows = tmp_path / "recipe.yaml", mark + COMMENTED.replace("\n", "\r\n")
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
    set_values(path, {("smoke", "expect", "min_tokens_per_second", "1"): 50})
    expect = load_recipe(path).recipe.smoke.expect
    assert (expect.min_speedup, expect.min_tokens_per_second) == ({1: 2}, {1: 50})


def test_an_edit_that_an_alias_would_carry_to_another_key_is_refused(write_recipe):
    path = write_recipe(COMMENTED + "    expect: {min_tokens_per_second: &floors {1: 2}, min_speedup: *floors}\n")
    for value in (5, {1: 5}):
        with pytest.raises(SpecrecipeError, match="anchor") as raised:
            edited(path, {("smoke", "expect", "min_tokens_per_second"): value})
        assert f"smoke.expect.min_tokens_per_second: {value}" in raised.value.remedy


def test_writing_into_a_removed_section_brings_nothing_else_back(write_recipe):
    write_recipe(COMMENTED + "    expect: {min_speedup: 2}\n", "base")
    path = write_recipe("extends: base.yaml\nsmoke: null  # not theirs\n")
    set_values(path, {("smoke", "expect", "min_tokens_per_second"): 9})
    assert load_recipe(path).recipe.smoke.limits() == {"min_tokens_per_second": {1: 9, 16: 9}}
    assert "concurrency" not in load_recipe(path).recipe.smoke.model_fields_set
    assert path.read_text().endswith("  # not theirs\n")


@pytest.mark.parametrize("text", ["8e45123", "0.30", "true", "null", "a: b", "a, b", "#x", "./my drafter", "é\n"])
def test_text_is_written_so_that_it_reads_back_as_text(text, write_recipe):
    path = write_recipe(COMMENTED)
    set_values(path, {("speculation", "options"): {"a": text}})
    assert load_recipe(path).recipe.speculation.options == yaml.safe_load(path.read_text())["speculation"]["options"]
    assert load_recipe(path).recipe.speculation.options == {"a": text}


SCALARS = st.sampled_from(
    ["8e45123", "0.30", "0o17", "1_000", "yes", "~", "'a # b'", '"é\\u00e9😀"', "[1,  2 ]", "!!str 1"]
)
KEYS = st.sampled_from("abcd")
TREES = st.recursive(SCALARS, lambda inner: st.dictionaries(KEYS, inner, min_size=1, max_size=3), max_leaves=8)
VALUES = st.sampled_from([None, 7, 2.5, "x y", [[1, 2]], {1: 4, 16: 0.5}])


def written(tree, chance, indent, flow, spans, route=(), at=0):
    """The tree in a style that `chance` picks. `spans` gets each entry's offsets."""
    text = "{" + chance.choice(["", " "]) if flow else ""
    for number, (key, value) in enumerate(tree.items()):
        between = chance.choice([", ", ",", f",  # why\n{indent} "]) if flow else chance.choice(["", "\n", "# why\n"])
        text += (between if number else "") if flow else between + indent
        start = at + len(text)
        text += chance.choice([key, f'"{key}"']) + ":"
        if isinstance(value, dict):
            inner_flow = flow or chance.random() < 0.4
            text += " " if inner_flow else chance.choice(["\n", "  # why\n"])
            deeper = indent + " " * chance.randint(1, 4)
            text += written(value, chance, deeper, inner_flow, spans, (*route, key), at + len(text)).rstrip("\n")
        elif not flow and chance.random() < 0.2:
            text += chance.choice([f" |\n{indent}  # text\n{indent}  more", f"\n{indent}- 1\n{indent}- 2"])
        else:
            text += chance.choice([" ", "   "]) + value + ("" if flow else chance.choice(["", "  ", "  # why"]))
        spans[(*route, key)] = start, at + len(text)
        text += "" if flow else "\n"
    return text + "}" * flow


def plain(text):
    def leaves(tree, route):
        if not isinstance(tree, dict):
            return {} if tree is None else {route: json_value(tree)}
        return {at: leaf for key, item in tree.items() for at, leaf in leaves(item, (*route, key)).items()}

    return leaves(parse(Source(Path("r.yaml"), text))[0].root, ())


@settings(max_examples=400)
@given(st.dictionaries(KEYS, TREES, min_size=1), st.randoms(), st.lists(KEYS, min_size=1, max_size=3), VALUES)
def test_an_edit_changes_no_byte_outside_its_key(tmp_path_factory, tree, chance, keys, value):
    spans, route, path = {}, tuple(keys), tmp_path_factory.getbasetemp() / "edited.yaml"
    text = written(tree, chance, "", chance.random() < 0.2, spans)
    assume(not any(route[:depth] in plain(text) for depth in range(len(route))))
    line_break = chance.choice(["\n", "\r\n"])
    path.write_bytes(text.replace("\n", line_break).encode())

    raw = edited(path, {route: value}).decode()

    new = raw.replace(line_break, "\n")
    assert raw == new.replace("\n", line_break)
    others = {at: leaf for at, leaf in plain(text).items() if at[: len(route)] != route}
    own = {(*route, str(key)): item for key, item in value.items()} if isinstance(value, dict) else {route: value}
    assert plain(new) == others | ({} if value is None else own)
    # A new key is one insertion, and a null on its way is replaced.
    known = next((route[:depth] for depth in range(len(route), 0, -1) if route[:depth] in spans), None)
    if known == route or (known and not any(at[: len(known)] == known for at in spans.keys() - {known})):
        before, after = text[: spans[known][0]], text[spans[known][1] :]
        if value is None:  # a key that goes takes its own line, or its comma
            before, after = before.rstrip(" ,"), after.lstrip(" ,").removeprefix("\n")
        assert new.startswith(before)
        assert new.endswith(after)
    else:
        same = next((at for at, (old, now) in enumerate(zip(text, new, strict=False)) if old != now), len(text))
        assert new.endswith(text[same:])
