"""The responses of one run: those to train on, and those that only judge the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.events import Note, OnEvent
from specrecipe.base.workload import Prompt
from specrecipe.distill.collection import collect_responses
from specrecipe.distill.job import FEWEST_HELD_OUT, Job
from specrecipe.distill.pair import Pair
from specrecipe.distill.ranks import Ranks
from specrecipe.distill.response import Response


@dataclass(frozen=True)
class Split:
    training: list[Response]
    held_out: list[Response]
    general: list[Response]  # empty where the general workload is not measured


def split_responses(job: Job, pair: Pair, ranks: Ranks, on_event: OnEvent) -> Split:
    def usable(response: Response) -> bool:
        fits = len(response.tokens) + job.proposal_length <= (pair.drafter_context or math.inf)
        return fits and len(response.anchors) >= job.proposal_length

    responses = ranks.joined(collect_responses(job, pair, _own_share(job, job.prompts, ranks), on_event))
    held_out = list(filter(usable, responses[: job.held_out_count]))
    training = list(filter(usable, responses[job.held_out_count :]))
    unusable = f"{len(responses) - len(held_out) - len(training)} of {len(responses)} responses"
    why = "are too short for a proposal or too long for the drafter"
    if len(held_out) < FEWEST_HELD_OUT or not training:
        raise SpecrecipeError(
            f"{unusable} {why}, which leaves too few.", "Use more prompts, and ones that draw longer answers."
        )
    if len(held_out) + len(training) < len(responses):
        on_event(Note(f"{unusable} {why}, and are left out."))
    # Rows that differ only in a request field are one prompt to the drafter.
    judged_by = {response.prompt for response in held_out}
    if not (training := [response for response in training if response.prompt not in judged_by]):
        raise SpecrecipeError("Every training prompt repeats a held-out one.", "Use more varied prompts.")
    trained_on = {response.prompt for response in training}
    general = [each for each in _general(job, pair, ranks, on_event) if usable(each) and each.prompt not in trained_on]
    if job.settings.general_prompts and len(general) < FEWEST_HELD_OUT:
        on_event(
            Note(f"The general workload is not measured: that needs {FEWEST_HELD_OUT} responses to other prompts.")
        )
        general = []
    return Split(training, held_out, general)


def _own_share(job: Job, prompts: Sequence[Prompt], ranks: Ranks) -> Sequence[Prompt]:
    """Only one rank asks a server, so that the load is no higher than in the smoke test."""
    return (prompts if ranks.leads else []) if job.url else ranks.share(prompts)


def _general(job: Job, pair: Pair, ranks: Ranks, on_event: OnEvent) -> list[Response]:
    """Training does not need the general responses, so a failure here does not stop the run."""
    own, failure = [], ""
    try:
        own = collect_responses(job, pair, _own_share(job, job.general, ranks), on_event, "General responses")
    except SpecrecipeError as error:
        failure = f"{error.message} {error.remedy}"
    if failure := next(filter(None, ranks.gather(failure)), ""):
        on_event(Note(f"The general workload failed. {failure}"))
        return []
    return ranks.joined(own)
