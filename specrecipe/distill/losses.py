"""How far a drafter is from its target. `wanted` holds the target's log-probabilities of the drafter's tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Loss:
    """A step adds up the totals and the weights of all its responses, on all ranks, and only then divides."""

    total: Tensor
    weight: int
    supervised_tokens: int


def mean_divergence(logits: Tensor, wanted: Tensor, weights: Tensor) -> Loss:
    """KL(target || drafter), as a weighted mean in which each response counts once."""
    divergence = (wanted.exp() * (wanted - logits.float().log_softmax(-1))).sum(-1)
    return Loss((weights * divergence).sum() / weights.sum(), 1, int(weights.numel()))


def lost_survival(logits: Tensor, wanted: Tensor) -> Loss:
    """SpecOPD's end-to-end total-variation loss: the chance that a position is not accepted.

    A position's overlap is its chance of acceptance once it is reached. Its survival is the product of those so far.
    """
    overlap = torch.minimum(logits.float().softmax(-1), wanted.exp()).sum(-1)
    return Loss((1 - overlap.cumprod(-1)).sum(), overlap.numel(), overlap.numel())


def acceptance_weights(log_probs: Tensor, drafts: Tensor) -> Tensor:
    """How much each position decides: the chance that it is reached, times the tokens at stake."""
    chance = log_probs.gather(-1, drafts[..., None])[..., 0].exp()
    reached = torch.cat([torch.ones_like(chance[:, :1]), chance[:, :-1].cumprod(-1)], dim=1)
    at_stake = torch.arange(drafts.shape[1], 0, -1, device=chance.device)
    return reached * at_stake
