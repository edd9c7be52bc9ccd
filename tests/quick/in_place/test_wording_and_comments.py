import re

import pytest

from specrecipe.lint.rule import all_rules
from specrecipe.lint.translation import RECIPE_KEY, translated, translated_remedy
from tests.support.paths import ROOT

SNAPSHOTS = ROOT / "tests" / "quick" / "lint" / "__snapshots__" / "test_rule_examples"
# These cannot arise in another kind of file, and nothing there stands for shapes_from.
ONLY_IN_RECIPES = re.compile(
    r"\| +(kubernetes|smoke)\b|pod_patch\.|smoke\.request|version says|node has the label|= Set \S+shapes_from"
)
SERVE = "vllm serve Qwen/Qwen3-8B"
IGNORE = "# specrecipe: ignore[unknown-flag] a plugin adds it"
POD = """\
{document}
apiVersion: v1
kind: Pod
spec:
  containers:
  - image: vllm/vllm-openai-rocm:v0.35.0
    {key}
    args:
    - Qwen/Qwen3-8B
    {item}
    - --first {line}
    - --second
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Set tensor_parallel to one of 1, 2.", "Set --tensor-parallel-size to one of 1, 2."),
        ("This one fits with target.max_model_len: 4096.", "This one fits with --max-model-len 4096."),
        ("Write draft_tensor_parallel_size.", "Write draft_tensor_parallel_size."),
        ("Set `speculation.drafter`.", 'Set "model" in --speculative-config.'),
        ("Measure with attention-backend: A_B in vllm.args.", "Measure with --attention-backend A_B."),
        (
            "Set method: mtp, or lower max-num-seqs for a built-in head.",
            'Set "method": "mtp", or lower --max-num-seqs for a built-in head.',
        ),
        ("Check it. Or set target.shapes_from to it.", "Check it."),
    ],
)
def test_a_remedy_is_put_in_flags(text, expected):
    assert translated_remedy(text, {}) == expected


def test_no_rule_that_runs_in_place_is_left_with_a_recipes_key():
    of_recipes = ("smoke", "kubernetes", "patches", "patched_objects", "rollout")
    names = [
        name for name, rule in all_rules().items() if rule.check and not rule.check.__module__.endswith(of_recipes)
    ]
    texts = [path.read_text() for name in names for path in SNAPSHOTS.glob(f"test_fails[[]{name}[].]*")]
    left = []
    for paragraph in (one for text in texts for one in text.split("\n\n") if not ONLY_IN_RECIPES.search(one)):
        message, remedy = paragraph.partition("\n")[0].partition("] ")[2], paragraph.partition("      = ")[2].strip()
        if RECIPE_KEY.search(translated(message, {})) or (remedy and not translated_remedy(remedy, {})):
            left.append((message, remedy))
    assert len(texts) > 100
    assert not left, "\n".join(map(str, left))


@pytest.mark.parametrize(
    ("where", "left"), [("line", ["--second"]), ("item", ["--second"]), ("key", []), ("document", [])]
)
def test_a_comment_covers_its_line_and_what_is_below_it(where, left, linted):
    text = POD.format_map(dict.fromkeys(("document", "key", "item", "line"), "") | {where: IGNORE})
    assert [one.excerpt.split()[1] for one in linted(text) if one.rule == "unknown-flag"] == left


def test_a_comment_stays_in_its_document(linted):
    first, second = (POD.format(document=comment, key="", item="", line="") for comment in (IGNORE, ""))
    assert [one.line for one in linted(f"{first}---\n{second}") if one.rule == "unknown-flag"] == [24, 25]


def test_a_comment_above_a_command_covers_its_continued_lines(linted):
    found = linted(f"{IGNORE}\n{SERVE} \\\n--first \\\n--second\n{SERVE} --third", "start.sh")
    assert [one.line for one in found] == [5]


@pytest.mark.parametrize("comment", ["# specrecipe: ignore[unknown-flag]", "# specrecipe: ignore[unknown-flog] why"])
def test_a_bad_comment_has_no_effect(comment, rules):
    assert rules(f"{comment}\n{SERVE} --first", "start.sh") == ["error unknown-flag", "warning bad-suppression"]
