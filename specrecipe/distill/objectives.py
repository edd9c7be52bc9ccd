"""The three ways to turn one response into a loss."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor
from transformers import PreTrainedModel

from specrecipe.distill.branches import score_branches, score_response
from specrecipe.distill.decoder import Decoder
from specrecipe.distill.drafter import CachedRollout, Drafter
from specrecipe.distill.response import Response


@dataclass(frozen=True)
class Lesson:
    """Who learns from whom, and how many proposals of what length a response gives."""

    target: PreTrainedModel
    drafter: Drafter
    anchors: int
    proposal_length: int


@dataclass(frozen=True)
class Loss:
    value: Tensor
    supervised_tokens: int


def branch_parallel(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """Proposals from anchors chosen beforehand, so that none waits for another's verdict."""
    count = min(lesson.anchors, len(response.anchors))
    anchors = torch.tensor(sorted(rng.sample(response.anchors, count)))
    proposals = lesson.drafter.propose(response, anchors, lesson.proposal_length)
    with torch.no_grad():
        target_logits = score_branches(Decoder(lesson.target), response, anchors, proposals.tokens)
    return proposal_loss(proposals.logits, target_logits, proposals.tokens)


def sequential(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """Draft and verify as a server does: each proposal starts where the one before ended."""
    anchors, drafts, target_logits = _draft_and_verify(lesson, response, rng)
    logits = lesson.drafter.score(response, anchors, drafts)
    return proposal_loss(logits, target_logits, drafts)


def offline(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """Every token of the target's own answer; the drafter proposes nothing."""
    with torch.no_grad():
        target_logits = score_response(Decoder(lesson.target), response)
    divergence = _divergence(lesson.drafter.follow(response), target_logits)
    return Loss(divergence.mean(), divergence.numel())


OBJECTIVES: dict[str, Callable[[Lesson, Response, random.Random], Loss]] = {
    "branch-parallel": branch_parallel,
    "sequential": sequential,
    "offline": offline,
}


def proposal_loss(logits: Tensor, target_logits: Tensor, drafts: Tensor) -> Loss:
    weights = acceptance_weights(target_logits, drafts)
    divergence = _divergence(logits, target_logits)
    return Loss((weights * divergence).sum() / weights.sum(), divergence.numel())


def acceptance_weights(target_logits: Tensor, drafts: Tensor) -> Tensor:
    """How much each position decides: the chance that it is reached, times the tokens at stake."""
    chance = target_logits.float().softmax(-1).gather(-1, drafts[..., None])[..., 0]
    reached = torch.cat([torch.ones_like(chance[:, :1]), chance[:, :-1].cumprod(-1)], dim=1)
    at_stake = torch.arange(drafts.shape[1], 0, -1, device=chance.device)
    return reached * at_stake


def _divergence(logits: Tensor, target_logits: Tensor) -> Tensor:
    """KL(target || drafter) at each position."""
    wanted = target_logits.float().log_softmax(-1)
    return (wanted.exp() * (wanted - logits.float().log_softmax(-1))).sum(-1)


@torch.no_grad()
def _draft_and_verify(lesson: Lesson, response: Response, rng: random.Random) -> tuple[Tensor, Tensor, Tensor]:
    drafting = lesson.drafter.roll_out(response)
    verifying = CachedRollout(lesson.target, response)
    anchor = _first_anchor(lesson, response, rng)
    anchors: list[int] = []
    drafts, target_logits = [], []
    while anchor in response.anchors and len(anchors) < lesson.anchors:
        draft = drafting.propose(anchor, lesson.proposal_length)
        anchors.append(anchor)
        drafts.append(draft)
        target_logits.append(verifying.verify(anchor, draft))
        pairs = zip(draft, response.tokens[anchor + 1 :], strict=False)
        anchor += 1 + len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    device = target_logits[0].device
    return torch.tensor(anchors), torch.tensor(drafts, device=device), torch.stack(target_logits)


def _first_anchor(lesson: Lesson, response: Response, rng: random.Random) -> int:
    """Start at random in an answer too long to cover, if half of each proposal is accepted."""
    covered = lesson.anchors * (1 + lesson.proposal_length // 2)
    return response.anchors[rng.randint(0, max(0, len(response.anchors) - covered))]
