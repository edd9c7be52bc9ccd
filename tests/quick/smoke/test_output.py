import random

import pytest

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.result import Answer
from specrecipe.base.workload import load_workload
from specrecipe.probe.flaws import flaw_in
from specrecipe.probe.output import unchanged_check
from tests.support.scripted_vllm import serve

LOAD = {"requests": 4, "skip": ["long-prompt", "audit"]}


@pytest.mark.parametrize(
    ("output", "failed", "words"),
    [
        ("sound", [], "4 of 4 greedy answers are identical"),
        ("corrupt", ["unchanged-output"], "instead of"),
        ("drifted", ["unchanged-output"], "differ by 0.40"),
        (
            "ignorant",
            ["unchanged-output", "known-answers"],
            "0 of 8 easy questions were answered correctly, and 8 without",
        ),
    ],
)
def test_output_against_the_baseline(smoke, baseline, output, failed, words):
    run = smoke(*baseline(smoke=LOAD), server={"output": output}, smoke=LOAD)
    assert run.failed == failed
    assert run.result.output_corrupt == bool(failed)
    assert words in run.stdout


@pytest.mark.parametrize("channel", ["content", "reasoning", "tool_calls"])
@pytest.mark.parametrize("output", ["sound", "empty", "looping", "garbled"])
def test_text_without_a_baseline(smoke, channel, output):
    run = smoke(server={"output": output, "channel": channel}, smoke=LOAD | {"requests": 2})
    assert run.failed == ([] if output == "sound" else ["text"])
    assert output == "sound" or f"2 {output}" in run.stdout


def test_answers_may_part_at_a_near_tie(smoke, baseline):
    run = smoke(*baseline(smoke=LOAD), server={"noise": 0.2}, smoke=LOAD)
    assert run.exit_code == 0
    assert "diverge at a near-tie" in run.stdout


def test_output_is_compared_at_the_declared_concurrency(smoke_at, baseline):
    load = LOAD | {"concurrency": 24}
    with serve(output="corrupt", spoilt_from_running=20, step_seconds=0.01) as server:
        assert smoke_at(server.url, *baseline(smoke=load), smoke=load).failed == ["unchanged-output"]


def test_a_reasoning_parser_that_swallows_chunks_fails_nothing(smoke, baseline):
    old = {"swallows_chunks": True, "channel": "reasoning"}
    assert smoke(*baseline(server=old, smoke=LOAD), server=old, smoke=LOAD).check("unchanged-output").status == "pass"


@pytest.mark.parametrize("output", ["empty", "looping", "bangs"])
def test_a_broken_baseline_excuses_nothing(smoke, baseline, tmp_path, output):
    broken = {"output": output}
    first = smoke("--baseline-only", server=broken | {"proposal_length": 0}, smoke=LOAD)
    assert first.failed == ["text"]
    (tmp_path / "broken.json").write_text(first.result.to_json())
    run = smoke("--baseline", tmp_path / "broken.json", "--write-floors", server=broken, smoke=LOAD)
    assert (run.exit_code, "text" in run.failed) == (1, True)
    assert "No floors were written" in run.stderr
    healthy = smoke("--baseline", tmp_path / "broken.json", smoke=LOAD)
    assert (healthy.exit_code, healthy.check("unchanged-output").status) == (3, "undecided")


def test_a_penalty_of_the_servers_own_hides_no_near_tie(smoke, baseline):
    penalised = {"penalty": 3, "noise": 0.2}
    run = smoke(*baseline(server=penalised, smoke=LOAD), server=penalised | {"noise": 0}, smoke=LOAD)
    assert run.check("unchanged-output").status == "pass"


def test_wrong_answers_warn_though_the_baseline_gave_them_too(smoke, baseline):
    ignorant = {"output": "ignorant"}
    run = smoke(*baseline(server=ignorant, smoke=LOAD), server=ignorant, smoke=LOAD)
    assert run.check("known-answers").status == "warn"


def test_reasoning_is_never_hidden_from_the_checks(smoke_at):
    with serve() as server:
        assert smoke_at(server.url, smoke=LOAD | {"request": {"include_reasoning": False}}).exit_code == 0
    assert not any("include_reasoning" in body for body in server.bodies)


def test_wrong_answers_warn_unless_a_floor_gates_them(smoke):
    assert smoke(server={"output": "ignorant"}, smoke=LOAD).check("known-answers").status == "warn"
    gated = LOAD | {"expect": {"min_known_answers": 0.75}}
    assert smoke(server={"output": "ignorant"}, smoke=gated).failed == ["known-answers"]


def test_a_baseline_without_answers_gives_no_verdict(smoke, baseline):
    run = smoke(*baseline(smoke=LOAD | {"skip": ["unchanged-output"]}), smoke=LOAD)
    assert (run.exit_code, run.check("unchanged-output").status) == (3, "undecided")


def test_a_server_that_refuses_log_probabilities_is_not_failed_for_it(smoke, baseline):
    refusing = {"refuses_logprobs": True}
    off = {"method": "none"}
    assert smoke(server=refusing | {"proposal_length": 0}, speculation=off, smoke=LOAD).exit_code == 0
    run = smoke(*baseline(smoke=LOAD), server=refusing, smoke=LOAD)
    assert (run.exit_code, run.check("unchanged-output").status) == (3, "undecided")
    assert "greater than max allowed" in run.stderr


def answer(tokens, rivals=None):
    rivals = [{}] * (len(tokens) - 1) + [rivals or {}] if tokens else []
    return Answer(
        prompt="p", concurrency=1, text=tokens, tokens=list(tokens), logprobs=[-1] * len(tokens), rivals=rivals
    )


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (answer("ab", {"c": 0.25}), answer("ac", {"b": 0}), "pass"),
        (answer("ab", {"c": 0.25}), answer("ac", {"b": 2.5}), "fail"),
        (answer("ab", {"c": 2.5}), answer("ac", {"b": 0.1}), "fail"),
        (answer("ab", {"x": 0.1}), answer("ac", {"b": 0.1}), "fail"),
        (answer("ab", dict.fromkeys("wxyz", 0.1)), answer("ac", {"b": 0.1}), "pass"),
        (answer("abc"), answer("ab"), "fail"),
        (answer("abc"), answer(""), "fail"),
    ],
)
def test_what_counts_as_a_near_tie(old, new, status):
    assert unchanged_check([new], [old], margin=1).status == status


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        (" \n", "empty"),
        ("!" * 16, "looping"),
        ("Let me think. " + "I need to check the total again. " * 9, "looping"),
        ("The answer is" + " 1" * 60, "looping"),
        ("A long and sound opening that sets the problem out. " * 2 + "这个问题" * 40, "looping"),
        ("The \ufffd\ufffd of \ufffd is", "garbled"),
        ("theмирing数据tion مرحer नमst étr", "garbled"),
        ("A sound start that goes on for some time, and then " * 9 + "!" * 126, "looping"),
        ("42", None),
        ("The empty board:\n" + "0 0 0 0 0 0 0 0\n" * 8, None),
        ("[" + "[0, 0, 0, 0, 0, 0],\n" * 12, None),
        ("Le nº 4 et la 2ª: ℏω, 5 µm et ℓ. Le nº 5, où ℏk vaut ℓπ.", None),
        ("".join(f"| {n} | {n * n} |\n" for n in range(40)), None),
        ("Results\n" + "-" * 40 + "\nAll tests passed, and nothing else needs doing today.", None),
        ("使用Python的requests库调用API，其中α和β是参数。日本語のテキストも含む。", None),
        ("In Russian it is «мир», in Arabic «سلام», in Hindi «शांति» and in Chinese «和平».", None),
        ("Ends in half a character \ufffd", None),
    ],
)
def test_flaws_on_the_face_of_a_text(text, flaw):
    assert flaw_in(text) == flaw


def test_ordinary_prose_has_no_flaw():
    texts = [prompt.messages[0]["content"] for name in BUILT_IN_WORKLOADS for prompt in load_workload(name).prompts]
    cuts = random.Random(0)
    assert not any(flaw_in(text) or flaw_in(text[: cuts.randrange(1, len(text))]) for text in texts)
