"""Lint in place beside bash and vLLM: bash makes the words of each script, and vLLM's own parser judges them."""

import subprocess

from specrecipe import lint_paths

NGRAM = '{"method": "ngram", "num_speculative_tokens": 3}'
SOUND = [
    f"-sc '{NGRAM}'",
    f'--speculative-config="{NGRAM.replace(chr(34), chr(92) + chr(34))}"',
    "\\\n  --seed 1",
    "--enforce-eager",
    "--max-model-len 1k",
    """-sc '{"method": "ngram", "num_speculative_tokens": "2"}'""",
]
BROKEN = [
    f"-sc {NGRAM}",
    f'-sc "{NGRAM}"',
    f"-sc \"'\"'{NGRAM}'\"'\"",
    f"-sc '{NGRAM.replace('ngram', 'Ngram')}'",
    """-sc '{"method": "ngram"}'""",
    "--speculative-model [ngram]",
    "--enforce-eager true",
    "--enforce-eager=true",
    "'--seed 1'",
    "\\ --seed 1",
    "--seed",
    "--max-model-len 1e+06",
    "-tp two",
    "--model $MODEL",
    "''",
]


def test_lint_refuses_a_script_exactly_when_vllm_refuses_its_words(lab, tmp_path):
    path, refused, words = tmp_path / "start.sh", {}, {}
    for flags in (*SOUND, *BROKEN):
        path.write_text(f"MODEL={lab.tiny / 'qwen3'}\nvllm serve $MODEL {flags}\n")
        refused[flags] = any(one.severity == "error" for one in lint_paths(path, gpu="MI300X"))
        shown = subprocess.check_output(["bash", "-c", f"vllm() {{ printf '%s\\0' \"$@\"; }}; . {path}"], text=True)
        words[flags] = shown.split("\0")[1:-1]
    assert {flags: not verdict.ok for flags, verdict in lab.judge(words).items()} == refused
    assert [flags for flags, is_refused in refused.items() if is_refused] == BROKEN
