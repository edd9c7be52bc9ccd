"""Count what vLLM would accept of a drafter's proposals along a recorded answer."""

import torch

from specrecipe.distill.acceptance import Tally, tally
from specrecipe.distill.objectives import Lesson
from specrecipe.distill.response import Response


@torch.no_grad()
def evaluate(lesson: Lesson, response: Response) -> Tally:
    proposer = lesson.drafter.read(response, lesson.teacher.states(response))
    return tally(proposer.guesses(lesson.proposal_length), response, lesson.proposal_length)
