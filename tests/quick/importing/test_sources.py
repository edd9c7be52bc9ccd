"""What is read from a command or a manifest keeps its place, and shell text means what it means to bash."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.lint import lint_loaded
from specrecipe.recipe.source import Source
from specrecipe.sources.converted import read_as_recipe
from specrecipe.sources.forms import invocation_in
from tests.support.paths import ROOT

SCRIPT = """\
# Déjà vu 😀
export VLLM_TYPO=1
vllm serve Qwen/Qwen3-8B \\
  -tp 3 --max-num-sequences 4 \\
  -sc '{"method": "ngram", "num_speculative_tokens": 3, "typo": 1}'
"""
POD = """\
apiVersion: v1
kind: Pod
spec:
  containers:
    - image: vllm/vllm-openai-rocm:latest
      env: [{name: VLLM_TYPO, value: "1"}]
      START
"""


def marked(text):
    """The text that each rule's finding spans."""
    lines = text.splitlines(keepends=True)

    def offset(line, column):
        return len("".join(lines[: line - 1])) + column - 1

    findings = lint_loaded(read_as_recipe(Source(Path("input"), text), "MI300X").loaded())
    spans = {one.rule: text[offset(one.line, one.column) : offset(one.end_line, one.end_column)] for one in findings}
    return {rule: span for rule, span in spans.items() if rule not in ("no-floor", "batch-without-graph")}


def test_findings_point_into_a_script():
    assert marked(SCRIPT) == {
        "unknown-variable": "VLLM_TYPO=1",
        "head-split": "-tp 3",
        "unknown-flag": "--max-num-sequences 4",
        "unknown-option": '"typo": 1',
    }


@pytest.mark.parametrize(
    ("start", "flag"),
    [
        ("args: [Qwen/Qwen3-8B, -tp, '3']", "-tp, '3'"),
        ("command: [sh, -c, 'vllm serve Qwen/Qwen3-8B -tp 3']", "-tp 3"),
        ("command:\n      - sh\n      - -c\n      - >\n        vllm serve Qwen/Qwen3-8B\n        -tp 3", "-tp 3"),
    ],
)
def test_findings_point_into_a_manifest(start, flag):
    assert marked(POD.replace("START", start)) == {
        "moving-image": "image: vllm/vllm-openai-rocm:latest",
        "unknown-variable": '{name: VLLM_TYPO, value: "1"}',
        "head-split": flag,
    }


def test_findings_point_into_a_config_file():
    assert marked("model: Qwen/Qwen3-8B\ntensor_parallel_size: 3  # GPUs\n") == {
        "head-split": "tensor_parallel_size: 3"
    }


def test_import_shows_lints_findings_at_the_inputs_lines(cli):
    assert "standard input:4:3: error[head-split]" in cli("import", "--gpu", "MI300X", stdin=SCRIPT).stderr


PIECES = [
    *("a", "--x=", "1", "é", "==", "-", "[x]", "a#b", '{"k":1}', r"\"", r"\$", r"a\ b"),
    *(r"'q\ $A'", "'<b>'", r"$'t\t'", r'"\"\\\n"', '"\'"', '"d$A"', '" $A "', '"${L[@]}"'),
    *("$A''", "${A}", '"${E}"', "${E}", "$A-$A.c", "${U:-u}", '"${U:-v w}"', "${A:+--y $A}", r'"${U:-{\"k\":1}}"'),
]
WORDS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3)
GAPS = st.sampled_from([" ", " \\\n  ", "\t", " 2>/dev/null "])


@settings(max_examples=150)
@given(st.lists(st.tuples(GAPS, WORDS), max_size=5), st.sampled_from(["", "\\\n"]))
def test_a_command_has_the_words_that_bash_gives_it(words, glue):
    arguments = "".join(
        gap + glue.join(pieces) for gap, pieces in words if '"${L[@]}"' not in pieces or len(pieces) == 1
    )
    script = f"L=(1 '2 3'); A='a  b' E=\nvllm serve m{arguments}\n"
    recorder = 'set -f +B; vllm() { printf "%s\\0" "${@:2}"; }\n'
    by_bash = subprocess.check_output(["bash", "-c", recorder + script], env={}).decode().split("\0")[:-1]
    assert invocation_in(Source(Path("input"), script)).words == by_bash


def test_the_shell_parser_is_loaded_only_for_shell_text():
    script = (
        "import json, sys; from specrecipe.cli import app\n"
        "app(['import', '--gpu', 'MI300X', sys.argv[1]], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, ROOT / "k8s/gemma4-mtp/deployment.yaml"], text=True)
    assert "tree_sitter" not in json.loads(output.splitlines()[-1])
