"""What puts a release among CHECKED_RELEASES: its real server follows the switch, and writes the same text."""

import json
from urllib.request import Request

import pytest

from specrecipe.base.events import ignore
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.tune.contenders import contenders_of
from specrecipe.tune.switchable import switching_plan
from specrecipe.verify.local import LocalLauncher
from specrecipe.verify.switching.heats import Heat, Pass
from specrecipe.verify.switching.scheduler import CHECKED_RELEASES, LENGTH_FIELD
from tests.lab.direct_http import open_directly
from tests.support.real_servers import CPU_RECIPE, tiny_recipe

SHORT = {"requests": 2, "max_tokens": 8, "concurrency": [1, 2], "request": {"ignore_eos": True}}


@pytest.fixture(autouse=True)
def vllm_on_path(lab, monkeypatch):
    monkeypatch.setenv("PATH", lab.search_path)


def own_contender(path):
    return contenders_of(build_plan(load_recipe(path)))[0]


def complete(url, model, length):
    body = {"model": model, "messages": [{"role": "user", "content": "Explain why the sky is blue."}]}
    body |= {"temperature": 0, "max_tokens": 16, "return_token_ids": True, "vllm_xargs": {LENGTH_FIELD: length}}
    request = Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"})
    with open_directly(request, timeout=600) as response:
        answer = json.load(response)
    stats = answer["metrics"]["speculative_decoding"]
    return tuple(answer["choices"][0]["token_ids"]), stats["num_verified_draft_tokens"] / max(
        stats["num_spec_steps"], 1
    )


def test_real_weights_write_the_same_greedy_text_at_every_length():
    contender = own_contender(CPU_RECIPE)
    plan = switching_plan(contender.plan((4,)), (0, 1, 2, 3, 4), contender.batch_sizes)
    with LocalLauncher().switching(plan, ignore) as time_pass:
        result = time_pass(Pass(heats=[Heat(concurrency=2, lengths=(1, 3), requests=2)], audited=True))
        assert (result.verdict, result.audit.departures) == ("pass", 0), result.checks
        assert result.server.version.partition("+")[0] in CHECKED_RELEASES
        # The last is no length of the schedule, so the one before it stays.
        texts, verified = zip(
            *(complete(result.server.url, plan.served_name, length) for length in (4, 0, 1, 3, 2, 9)), strict=True
        )
    assert verified == (4, 0, 1, 3, 2, 2)
    assert (len(set(texts)), len(texts[0])) == (1, 16)


@pytest.mark.parametrize(
    ("target", "speculation"),
    [
        ("qwen3", {"method": "eagle3", "drafter": "eagle3"}),
        ("mimo", {"method": "mtp"}),
        ("gemma4", {"method": "mtp", "drafter": "gemma4-assistant"}),
    ],
    ids=["eagle3", "mtp", "assistant"],
)
def test_one_launch_drafts_each_length_that_is_asked_for(lab, write_recipe, target, speculation):
    recipe = tiny_recipe(
        lab, target, speculation | {"proposal_length": 3}, smoke=SHORT, tune={"proposal_lengths": "1-3"}
    )
    contender = own_contender(write_recipe(recipe))
    assert contender.why_not_switched is None
    with LocalLauncher().switching(contender.switching_plan(), ignore) as time_pass:
        result = time_pass(Pass(heats=[Heat(concurrency=2, lengths=(2, 0, 3, 1), requests=2)]))
    assert result.verdict == "pass", (result.checks, result.log_tail)
    drafted = [{each.drafts.proposed / max(each.drafts.steps, 1) for each in level.samples} for level in result.levels]
    assert drafted == [{2}, {0}, {3}, {1}]


def test_a_switch_that_vllm_ignores_fails_the_trial(lab, write_recipe):
    recipe = tiny_recipe(lab, "mimo", {"method": "mtp", "proposal_length": 3}, smoke=SHORT)
    switching = own_contender(write_recipe(recipe | {"tune": {"proposal_lengths": "1-3"}})).switching_plan()
    deaf = build_plan(switching.loaded.changed({"vllm": {"args": {"scheduler-cls": None}}}))
    with LocalLauncher().switching(deaf, ignore) as time_pass:
        result = time_pass(Pass(heats=[Heat(concurrency=1, lengths=(3, 2), requests=2)]))
    assert (result.verdict, result.fault, len(result.levels)) == ("fail", "switch", 1)
    assert "asked for length 2, but it verified 3.0" in result.problems[0].message
