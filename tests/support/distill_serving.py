"""Distill a tiny head by the command, serve it in real vLLM, and hold what the server does against the prediction."""

import json
from pathlib import Path

import pytest
import torch

from specrecipe.distill import run
from specrecipe.distill.acceptance import Tally, agreement, tally
from tests.support.distill_project import printed_change, write_project
from tests.support.real_servers import TINY_ARGUMENTS, rendered, serving, write_site
from tests.support.request_statistics import completion, drafting_of

LENGTH = 3
PROPOSALS = Path("proposals.jsonl")  # serve.sh runs vLLM beside the recipe, whose models are folders
ARGUMENTS = {name: value for name, value in TINY_ARGUMENTS.items() if name != "load-format"}


def assert_served_as_predicted(cli, lab, folder, speculation, **distill):
    """`folder` is the current one, and holds the target and any drafter."""
    recipe = write_project(
        folder,
        25,
        speculation=speculation | {"proposal_length": LENGTH},
        vllm={"args": ARGUMENTS},
        smoke={"max_tokens": 20},
        distill={"held_out": 0.2, "learning_rate": 0.003, "epochs": 4} | distill,
    )
    trained, guesses = _distill_noting_guesses(cli, recipe)
    assert "The new weights are in" in trained.stdout, trained.stderr
    site = write_site(folder, **printed_change(trained.stdout))
    linted = cli("lint", "--strict", recipe, "--site", site)
    assert linted.exit_code == 0, linted.stdout

    counted = assert_drafts_as_guessed(lab, rendered(cli, recipe, folder / "k8s", site), guesses)

    assert counted == [tally(each, response, LENGTH) for response, each in guesses.items()]
    accepted = sum(each.accepted for each in counted) / sum(each.drafts for each in counted)
    assert json.loads((folder / "drafters/tiny/distill.json").read_text())["after"]["value"] == pytest.approx(
        1 + accepted
    )
    assert 0 < accepted < LENGTH


def assert_drafts_as_guessed(lab, folder, guesses):
    """Every drafted token is compared, since a slightly wrong drafter often gets the same counters. Returns those."""
    counted = []
    with serving(lab, folder, "--worker-extension-cls", "draft_recorder.Recorder") as server:
        for response, guessed in guesses.items():
            PROPOSALS.write_text("")
            # vLLM finishes the proposal that crosses max_tokens, and the prediction leaves out what crosses the end.
            most = len(response.answer) - LENGTH + 1
            answer = completion(server, list(response.prompt), max_tokens=most, return_token_ids=True)
            assert tuple(answer["choices"][0]["token_ids"]) == response.answer[:most]
            counters = drafting_of(answer)
            counted.append(Tally(counters["num_spec_steps"], counters["num_accepted_draft_tokens"]))
            place = 0
            for line in PROPOSALS.read_text().splitlines()[: counted[-1].drafts]:
                assert json.loads(line) == guessed[place]
                place += 1 + agreement(guessed[place], response.answer[place + 1 :])
            assert place >= most - 1
    return counted


def _distill_noting_guesses(cli, recipe):
    guesses, evaluate = {}, run.evaluate

    @torch.no_grad()
    def noting(lesson, response):
        guesses[response] = lesson.drafter.read(response, lesson.teacher.states(response)).guesses(LENGTH)
        return evaluate(lesson, response)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "evaluate", noting)
        return cli("distill", recipe), guesses
