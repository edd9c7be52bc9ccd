"""The ways to turn one response into a loss."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from specrecipe.distill.acceptance import agreement
from specrecipe.distill.branches import Choose, greedy, sampling
from specrecipe.distill.drafter import Drafter, Proposer
from specrecipe.distill.losses import Loss, acceptance_weights, lost_survival, mean_divergence
from specrecipe.distill.response import Response
from specrecipe.distill.teacher import Teacher


@dataclass(frozen=True)
class Lesson:
    """Who learns from whom, and how many proposals of what length a response gives."""

    teacher: Teacher
    drafter: Drafter
    anchors: int
    proposal_length: int


LossOf = Callable[[Lesson, Response, random.Random], Loss]


def specopd(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """The published method: branches sampled from the drafter, and the chance that they survive."""
    logits, target_logits, _ = _branches(lesson, response, rng, sampling(rng.getrandbits(63)))
    return lost_survival(logits, lesson.drafter.vocabulary.narrow(target_logits.float().log_softmax(-1)))


def branch_parallel(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """Greedy proposals from anchors chosen beforehand, so that none has to wait until another is verified."""
    return proposal_loss(lesson, *_branches(lesson, response, rng, greedy))


def sequential(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """Draft and verify as a server does: each proposal starts where the one before ended."""
    proposer = lesson.drafter.read(response, lesson.teacher.states(response))
    anchors, drafts, target_logits = _draft_and_verify(lesson, proposer, response, rng)
    return proposal_loss(lesson, proposer.score(anchors, drafts), target_logits, drafts)


def offline(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """The target's own answer stands in for the proposals, so the target scores no branch."""
    logits, wanted = along_the_answer(lesson, response, rng)
    return mean_divergence(logits, wanted, torch.ones_like(wanted[..., 0]))


OBJECTIVES: dict[str, LossOf] = {
    "specopd": specopd,
    "branch-parallel": branch_parallel,
    "sequential": sequential,
    "offline": offline,
}


def proposal_loss(lesson: Lesson, logits: Tensor, target_logits: Tensor, drafts: Tensor) -> Loss:
    log_probs = target_logits.float().log_softmax(-1)
    return mean_divergence(logits, lesson.drafter.vocabulary.narrow(log_probs), acceptance_weights(log_probs, drafts))


def along_the_answer(lesson: Lesson, response: Response, rng: random.Random) -> tuple[Tensor, Tensor]:
    """The drafter's logits and the target's log-probabilities, where every proposal repeats the answer."""
    states, wanted = lesson.teacher.recorded(response)
    if lesson.drafter.taps:
        length = lesson.proposal_length
        anchors = _some(response.anchors[: len(response.anchors) - length + 1], lesson.anchors, rng)
    else:
        # A standalone drafter computes a token alike at every depth, so one pass covers the whole answer.
        anchors, length = torch.tensor(response.anchors), 1
    places = anchors[:, None] + torch.arange(length)
    logits = lesson.drafter.read(response, states).score(anchors, torch.tensor(response.tokens)[places + 1])
    return logits, wanted[places - response.anchors.start]


def _some(anchors: Sequence[int], count: int, rng: random.Random) -> Tensor:
    return torch.tensor(sorted(rng.sample(anchors, min(count, len(anchors)))))


def _branches(lesson: Lesson, response: Response, rng: random.Random, choose: Choose) -> tuple[Tensor, Tensor, Tensor]:
    """The drafter's logits, the target's, and the drafted tokens."""
    anchors = _some(response.anchors, lesson.anchors, rng)
    forks = lesson.teacher.fork(response, anchors)
    proposals = lesson.drafter.read(response, forks.states).propose(anchors, lesson.proposal_length, choose)
    return proposals.logits, forks.score(proposals.tokens), proposals.tokens


@torch.no_grad()
def _draft_and_verify(
    lesson: Lesson, proposer: Proposer, response: Response, rng: random.Random
) -> tuple[Tensor, Tensor, Tensor]:
    verifying = lesson.teacher.roll_out(response)
    anchor = _first_anchor(lesson, response, rng)
    anchors: list[int] = []
    drafts, target_logits = [], []
    while anchor in response.anchors and len(anchors) < lesson.anchors:
        draft = proposer.propose_next(anchor, lesson.proposal_length)
        anchors.append(anchor)
        drafts.append(draft)
        target_logits.append(verifying.verify(anchor, draft))
        anchor += 1 + agreement(draft, response.tokens[anchor + 1 :])
    device = target_logits[0].device
    return torch.tensor(anchors), torch.tensor(drafts, device=device), torch.stack(target_logits)


def _first_anchor(lesson: Lesson, response: Response, rng: random.Random) -> int:
    """Start at random in an answer too long to cover, if half of each proposal is accepted."""
    covered = lesson.anchors * (1 + lesson.proposal_length // 2)
    return response.anchors[rng.randint(0, max(0, len(response.anchors) - covered))]
