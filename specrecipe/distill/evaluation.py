"""A drafter put to a recorded answer."""

import torch

from specrecipe.distill.acceptance import Tally, tally
from specrecipe.distill.objectives import Lesson
from specrecipe.distill.response import Response


@torch.no_grad()
def evaluate(lesson: Lesson, response: Response) -> Tally:
    drafting = lesson.drafter.read(response, lesson.teacher.states(response))
    return tally(drafting.guesses(lesson.proposal_length), response, lesson.proposal_length)
