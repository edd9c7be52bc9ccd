"""Where the target's responses come from. tests/long asks real vLLM for them."""

import json
import socket
from pathlib import Path

import pytest
from aiohttp import web

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.base.events import line_of
from specrecipe.distill.collection import collect_responses
from specrecipe.distill.job import job_for
from specrecipe.distill.pair import Pair
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from tests.support.distill_models import WORDS, confident_target, save_checkpoint
from tests.support.scripted_vllm import Script, ScriptedVllm, serve

THINKING = {"enable_thinking": True}
OTHER_TEMPLATE = "system {{ messages[0].content }}"


def collect(recipe, url=None):
    """The responses, and what was said on the way."""
    job, said = job_for(build_plan(load_recipe(recipe)), None, url), []
    job.work.mkdir(parents=True, exist_ok=True)
    return collect_responses(job, Pair(job, said.append), job.prompts, said.append), "\n".join(
        map(line_of, said)
    ).strip()


def prompts_of(responses):
    return {" ".join(WORDS[token] for token in response.prompt) for response in responses}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "user 3 7 assistant"),
        ({"smoke": {"request": {"chat_template_kwargs": THINKING}}}, "user 3 7 assistant think"),
        ({"vllm": {"args": {"default-chat-template-kwargs": THINKING}}}, "user 3 7 assistant think"),
        ({"vllm": {"args": {"default-chat-template-kwargs.enable_thinking": True}}}, "user 3 7 assistant think"),
        ({"vllm": {"args": {"chat-template": OTHER_TEMPLATE}}}, "system 3 7"),
        ({"vllm": {"args": {"chat-template": "other.jinja"}}}, "system 3 7"),
        ({"vllm": {"args": {"tokenizer": "./other"}}}, "system 3 7"),
    ],
)
def test_prompts_go_through_the_deployments_chat_template(project, changes, expected):
    Path("other.jinja").write_text(OTHER_TEMPLATE)
    save_checkpoint(confident_target(), "other", chat_template=OTHER_TEMPLATE)
    collect(project(6))

    responses, _ = collect(project(6, **changes))

    assert expected in prompts_of(responses)


def test_responses_are_cached_until_what_decides_them_changes(project):
    first, _ = collect(project(6))

    again, said = collect(project(6, distill={"objective": "offline", "seed": 5}))
    assert (again, said) == (first, "Responses: 6 of 6")
    assert "Responses: 6 of 8" in collect(project(8))[1]
    assert "Responses: 0 of 6" in collect(project(6, distill={"max_tokens": 10}))[1]
    save_checkpoint(confident_target(seed=1), "target")
    assert collect(project(6))[0] != first


def test_the_deployments_sampling_defaults_apply(project):
    greedy, _ = collect(project(6))
    smoke, vllm = {"request": {"temperature": 5}}, {"args": {"override-generation-config": {"top_k": 1}}}

    assert collect(project(6, smoke=smoke))[0] != greedy
    assert collect(project(6, smoke=smoke, vllm=vllm))[0] == greedy


def test_fields_that_only_a_server_follows_are_named(project):
    assert "request fields: stop." in collect(project(6, smoke={"request": {"stop": ["9"]}}))[1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"distill": {"max_tokens": 127}}, r"prompts.txt, line \d and its response may take"),
        ({"vllm": {"args": {"chat-template": "/in/the/pod.jinja"}}}, "is not on this machine"),
        ({"vllm": {"args": {"chat-template": "{{ raise_exception('no') }}"}}}, r"fails on prompts.txt, line \d: no"),
        ({"smoke": {"request": {"temperature": "warm"}}}, "response to prompts.txt.*warm"),
        ({"smoke": {"request": {"temperature": -1}}}, "temperature"),
    ],
)
def test_a_prompt_that_cannot_be_answered_is_named(project, changes, words):
    with pytest.raises(SpecrecipeError, match=words):
        collect(project(6, **changes))


def answering_with(monkeypatch, token):
    """Make the scripted server return token ids, which it otherwise never does."""

    async def chat(server, request):
        server.bodies.append(body := await request.json())
        prompt = [WORDS.index(word) for word in body["messages"][0]["content"].split()]
        chunks = [
            {"prompt_token_ids": prompt, "choices": [{"delta": {"role": "assistant"}}]},
            {"choices": [{"token_ids": [1, 2]}]},
            {"choices": [{"token_ids": [token], "finish_reason": "length"}]},
            {"usage": {"prompt_tokens": len(prompt), "completion_tokens": 3}},
        ]
        return web.Response(text="".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))

    monkeypatch.setattr(ScriptedVllm, "_chat", chat)


def test_a_server_writes_the_responses_once(project, monkeypatch):
    answering_with(monkeypatch, token=3)
    recipe = project(6, distill={"max_tokens": 30})
    with serve(Script()) as server:
        responses, said = collect(recipe, server.url)

    assert "3 7" in prompts_of(responses)
    assert {response.answer for response in responses} == {(1, 2, 3)}
    assert {(body["max_tokens"], body["return_token_ids"]) for body in server.bodies} == {(30, True)}
    assert "Loading" not in said
    assert collect(recipe, server.url) == (responses, "Responses: 6 of 6")


def test_a_server_of_another_vocabulary_is_refused(project, monkeypatch):
    answering_with(monkeypatch, token=999)
    with serve(Script()) as server, pytest.raises(SpecrecipeError, match="has token 999"):
        collect(project(6), server.url)


def test_answers_too_short_for_a_proposal_are_refused(cli, project, monkeypatch):
    answering_with(monkeypatch, token=3)
    with serve(Script()) as server:
        assert "6 of 6 responses are too short" in cli("distill", project(6), "--url", server.url).stderr


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ({"token_ids": False}, "did not return all the token ids"),
        ({"api_key": "k"}, "401"),
        ({"fault": "cut"}, "cut short|stopped answering"),
    ],
)
def test_a_server_that_fails_gives_no_verdict(project, script, words):
    with serve(Script(**script)) as server, pytest.raises(NoVerdictError, match=words):
        collect(project(6), server.url)


def test_a_silent_server_is_given_up_after_the_stall_timeout(cli, project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        result = cli("distill", project(6, smoke={"stall_timeout": 0.2}), "--url", url)

    assert result.exit_code == 3
    assert "sent no token for 0.2 s" in result.stderr


def test_a_server_out_of_reach_gives_no_verdict(cli, project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = cli("distill", project(6), "--url", f"127.0.0.1:{deaf.getsockname()[1]}")

    assert result.exit_code == 3
    assert "connection refused" in result.stderr
