"""The target audits every answer, with no baseline."""

import json
import math

import pytest

from specrecipe import build_plan, load_recipe
from specrecipe.base.intervals import chance_of_at_least
from specrecipe.base.workload import load_workload
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.audited import Audited
from specrecipe.probe.replies import Reply
from specrecipe.probe.run import run_probe
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe

LOAD = {"concurrency": [1, 8], "requests": 8, "max_tokens": 96, "skip": ["known-answers", "batching", "decay"]}
FLUENT = {"output": "corrupt", "spoilt_share": 0.1, "step_seconds": 0.0005}
NO_ROOM_TO_SCORE = {"version": "0.35.0", "args": {"max-num-seqs": 64, "kv-cache-memory-bytes": "8G"}}
SAMPLED = LOAD | {"request": {"temperature": 0.7}}


def test_every_token_of_a_healthy_server_is_audited(smoke):
    run = smoke(smoke=LOAD)
    tally, timed = run.result.audit, 2 * 8 * 96
    assert (run.exit_code, run.check("audit").status, tally.departures) == (0, "pass", 0)
    assert tally.audited_tokens == tally.tokens > timed
    assert f"{tally.tokens:,} of {tally.tokens:,} tokens were audited" in run.stdout


@pytest.mark.parametrize(
    ("only", "where"),
    [
        ({}, "at concurrency 1"),
        ({"spoilt_from_running": 5}, "at concurrency 8"),
        ({"spoilt_from_token": 80}, "at concurrency 1"),
        ({"spoilt_from_prompt_tokens": 1000, "spoilt_share": 0.2}, "the long prompt"),
        ({"spoilt_one_request_in": 8}, "at concurrency"),
        ({"spoilt_after_cache_hits": True, "spoilt_share": 0.2}, "after a cache hit"),
    ],
    ids=["everywhere", "in large batches", "late", "after long prompts", "in some requests", "after cache hits"],
)
def test_fluent_corruption_fails(smoke, only, where):
    run = smoke(server=FLUENT | only, smoke=LOAD)
    assert (run.exit_code, run.failed, run.result.output_corrupt) == (1, ["audit"], True)
    assert [words in run.check("audit").message for words in (where, "[[", "the target prefers")] == [True] * 3


def test_near_ties_that_flip_pass(smoke):
    run = smoke(server={"noise": 0.15}, smoke=LOAD)
    assert run.check("audit").status == "pass"
    assert smoke(server={"noise": 0.15}, smoke=LOAD | {"tie_margin": 0.01}).failed == ["audit"]


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        ({}, []),
        ({"temperature_factor": 0}, []),
        (FLUENT | {"spoilt_share": 0.3}, ["audit"]),
        ({"temperature_factor": 2}, ["audit"]),
    ],
    ids=["healthy", "top-k of one", "corrupt", "too hot"],
)
def test_sampled_answers_are_judged_by_their_statistics(smoke, script, failed):
    run = smoke(server=script, smoke=SAMPLED)
    assert run.failed == failed
    assert ("less likely than sampling explains" in run.stdout) == bool(failed)


@pytest.mark.parametrize("scoring", ["shifted", "one-token"])
@pytest.mark.parametrize(("script", "failed"), [({}, []), (FLUENT, ["audit"])])
def test_only_single_tokens_blame_where_whole_sequences_are_scored_wrongly_or_refused(smoke, scoring, script, failed):
    run = smoke(server=script | {"scoring": scoring}, smoke=LOAD | {"concurrency": 2, "requests": 4})
    assert run.failed == failed
    assert run.result.audit.audited_tokens >= 96


@pytest.mark.parametrize(
    ("version", "args", "safe"),
    [
        ("0.35.0", {"max-num-seqs": 64}, 1024),
        ("0.35.0", {"max-num-seqs": 64, "kv-cache-memory-bytes": "8G"}, 0),
        ("0.35.0", {"max-num-seqs": 64, "enable-extensible-kv-cache": False}, 0),
        ("0.31.0", {"max-num-seqs": 64}, 0),
        ("0.31.0", {"max-num-seqs": 1024}, 1024),
    ],
)
def test_a_sequence_is_scored_at_once_only_where_vllm_has_left_room(write_recipe, version, args, safe):
    recipe = write_recipe(scripted_recipe(vllm={"version": version, "args": args}))
    assert smoke_settings(build_plan(load_recipe(recipe))).traits.scored_at_once == safe


@pytest.mark.parametrize(("recipe", "safe"), [({}, 1024), ({"vllm": NO_ROOM_TO_SCORE}, 0)])
@pytest.mark.parametrize(("script", "failed"), [({}, []), (FLUENT | {"spoilt_from_token": 64}, ["audit"])])
def test_no_sequence_is_scored_beyond_the_safe_length_or_beside_another(
    smoke_at, tmp_path, recipe, safe, script, failed
):
    (tmp_path / "own.txt").write_text("\n".join(f"Prompt {n}:" + " word" * 950 for n in range(4)))
    load = {"workload": "own.txt", "concurrency": 2, "requests": 4, "skip": ["long-prompt"]}
    with serve(dies_scoring_over=safe, **script) as server:
        run = smoke_at(server.url, smoke=LOAD | load, **recipe)
    assert run.failed == failed
    assert max(len(body["prompt"]) * ("prompt_logprobs" in body) for body in server.scorings) == safe
    assert server.most_scoring == 1
    assert not {body["cache_salt"] for body in server.scorings} & {body["cache_salt"] for body in server.bodies}


def test_a_server_that_dies_of_the_audit_fails_and_says_so(smoke):
    run = smoke(server={"dies_scoring_over": 0})
    assert run.exit_code == 1
    assert "for the audit" in run.result.problems[0].message


def test_past_the_budget_a_sample_is_audited(smoke, monkeypatch):
    monkeypatch.setattr("specrecipe.probe.audit.MOST_TOKENS", 300)
    run = smoke(smoke=LOAD | {"concurrency": 2, "skip": ["long-prompt"]})
    assert "288 of 768 tokens were audited" in run.stdout


@pytest.mark.parametrize(
    ("script", "recipe", "reason"),
    [
        ({"scoring": 404}, {}, "answered 404"),
        ({"refuses_logprobs": True}, {}, "greater than max allowed"),
        ({"token_ids": False}, {}, "did not return their token ids"),
        ({}, {"request": {"frequency_penalty": 0.5}}, "frequency_penalty affects which tokens are chosen"),
        ({}, {"request": {"temperature": 1.5}, "skip": ["long-prompt"]}, "temperature is above 1"),
    ],
)
def test_what_cannot_be_audited_is_skipped_and_shows_in_the_headline(smoke, script, recipe, reason):
    run = smoke(server=script, smoke=recipe)
    assert (run.exit_code, run.check("audit").status) == (0, "skip")
    assert reason in run.check("audit").message
    assert "PASSED: demo (not judged: audit)" in run.stdout
    assert smoke("--strict", server=script, smoke=recipe).exit_code == 3


def test_an_audit_of_the_lesser_part_is_not_a_pass(smoke, tmp_path):
    rows = [{"prompt": f"Words {n}.", "frequency_penalty": 0.5 * bool(n)} for n in range(6)]
    (tmp_path / "own.json").write_text(json.dumps(rows))
    check = smoke(smoke={"workload": "own.json"}).check("audit")
    assert (check.status, check.message.startswith("Only partly checked")) == ("skip", True)


@pytest.mark.parametrize(("script", "failed"), [({}, []), ({"output": "corrupt", "spoilt_share": 0.2}, ["audit"])])
def test_min_tokens_excuses_the_end_that_it_held_back_and_nothing_else(smoke, script, failed):
    writes = {"target_writes": [*(f" step {n}" for n in range(7)), "<end>"]}
    run = smoke(server=writes | script, smoke={"request": {"min_tokens": 24}, "skip": ["long-prompt", "text"]})
    assert run.failed == failed
    assert run.result.audit.audited_tokens == run.result.audit.tokens


def test_the_first_repeat_of_a_loop_is_always_scored():
    reply = Reply(0)
    reply.token_ids, reply.tokens, reply.flaw = [*range(100, 120), *[*range(10)] * 6], 80, "looping"
    assert {20, 30} <= set(Audited.of({"temperature": 0}, reply, "", "").loop_opening)


def test_prompts_with_images_are_passed_over(smoke, tmp_path):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    rows = [{"messages": [{"role": "user", "content": [image]}]}, {"prompt": "Words."}]
    (tmp_path / "own.json").write_text(json.dumps(rows))
    run = smoke(smoke={"workload": "own.json"})
    assert run.check("audit").status == "pass"
    assert "3 answers cannot be audited, since their prompts hold more than text" in run.check("audit").message


@pytest.mark.parametrize(("method", "status"), [("fly", "skip"), ("synthetic", "fail")])
def test_a_lossy_method_is_excused_and_synthetic_acceptance_is_not(cli, write_recipe, method, status):
    recipe = scripted_recipe(speculation={"options": {"rejection_sample_method": method}})
    settings = smoke_settings(build_plan(load_recipe(write_recipe(recipe))))
    with serve(output="corrupt") as server:
        result = run_probe(server.url, settings, load_workload("math"))
    assert [check.status for check in result.checks if check.name == "audit"] == [status]


@pytest.mark.parametrize(("script", "failed"), [({}, []), (FLUENT | {"spoilt_share": 0.3}, ["audit"])])
def test_a_penalty_of_the_servers_own_is_no_corruption_and_hides_none(smoke, tmp_path, script, failed):
    run = smoke(server=script | {"penalty": 3}, smoke=LOAD | {"max_tokens": 12, "requests": 32})
    assert run.failed == failed
    assert failed or "The server adds penalties" in run.stdout


@pytest.mark.parametrize("audited", [True, False])
@pytest.mark.parametrize(
    "pieces",
    [["0, 0, 0, 0,\n"], ["Voir le nº 4", " où ℏ vaut", " ½ et 5 µm,", *(f" puis {n}ª" for n in range(99))]],
    ids=["grid", "signs"],
)
def test_unusual_text_that_the_target_writes_passes(smoke, pieces, audited):
    run = smoke(server={"target_writes": pieces}, smoke={"max_tokens": 64, "skip": [] if audited else ["audit"]})
    assert (run.exit_code, run.check("text").status) == (0, "pass")


@pytest.mark.parametrize(("skip", "failed"), [([], ["audit", "text"]), (["audit"], ["text"])])
def test_exclamation_marks_from_the_middle_of_each_answer_fail(smoke, skip, failed):
    run = smoke(server={"output": "bangs", "spoilt_from_token": 130}, smoke={"max_tokens": 256, "skip": skip})
    assert sorted(run.failed) == failed


@pytest.mark.parametrize("piece", ["", "!", " and again"])
def test_a_target_that_is_broken_itself_is_not_excused_by_its_own_agreement(smoke, piece):
    assert smoke(server={"target_writes": [piece]}).failed == ["text"]


@pytest.mark.parametrize(("count", "expected"), [(1, 0.01), (3, 2), (12, 2.5), (90, 60)])
def test_the_tail_of_poissons_distribution(count, expected):
    below = sum(expected**k / math.factorial(k) for k in range(count)) * math.exp(-expected)
    assert chance_of_at_least(count, expected) == pytest.approx(1 - below)


def test_broken_characters_fail_though_their_tokens_are_right(smoke):
    late_junk = [*(f" word {n}" for n in range(18)), *" \ufffd" * 3]
    assert smoke(server={"target_writes": late_junk}, smoke={"skip": ["known-answers"]}).failed == ["text"]
