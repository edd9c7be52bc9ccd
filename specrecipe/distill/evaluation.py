"""A drafter put to a recorded answer."""

import torch

from specrecipe.distill.acceptance import Tally, tally
from specrecipe.distill.drafter import Drafter
from specrecipe.distill.response import Response


@torch.no_grad()
def evaluate(drafter: Drafter, response: Response, proposal_length: int) -> Tally:
    guesses = drafter.follow(response).argmax(-1).tolist()
    matches = [guess == token for guess, token in zip(guesses, response.answer[1:], strict=True)]
    return tally(matches, proposal_length)
