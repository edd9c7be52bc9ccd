"""Drafting and scoring many proposals at once."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from specrecipe.distill.decoder import Decoder, Nodes
from specrecipe.distill.response import Response

Choose = Callable[[Tensor], Tensor]  # from rows of logits to a column of each


@dataclass(frozen=True)
class Proposals:
    """One row for each anchor: the drafted tokens, and the logits that each was chosen from."""

    tokens: Tensor  # anchors x length
    logits: Tensor  # anchors x length x vocabulary


def greedy(logits: Tensor) -> Tensor:
    """How vLLM drafts by default."""
    return logits.argmax(-1)


def sampling(seed: int) -> Choose:
    """At temperature 1. The draws are made on the CPU, so that a seed means the same on any device."""
    chance = torch.Generator().manual_seed(seed)

    def choose(logits: Tensor) -> Tensor:
        cumulative = logits.detach().float().softmax(-1).cumsum(-1)
        draws = torch.rand(len(logits), 1, generator=chance).to(logits.device) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, draws)[:, 0].clamp(max=logits.shape[-1] - 1)

    return choose


def draft_branches(decoder: Decoder, response: Response, anchors: Tensor, length: int, choose: Choose) -> Proposals:
    """Draft from every anchor together, in `length` passes."""
    logits = [decoder.read(_trunk(response, anchors), keep=anchors)]
    tokens = [choose(logits[-1])]
    for depth in range(length - 1):
        logits.append(decoder.read(Nodes.branches(anchors, tokens[-1][:, None], depth)))
        tokens.append(choose(logits[-1]))
    return Proposals(torch.stack(tokens, dim=1), torch.stack(logits, dim=1))


def score_branches(decoder: Decoder, response: Response, anchors: Tensor, drafts: Tensor) -> Tensor:
    """The model's logits for each drafted position (anchors x length x vocabulary), in one pass."""
    trunk = _trunk(response, anchors)
    count, length = drafts.shape
    branches = Nodes.branches(anchors, drafts[:, :-1])
    in_branch = len(trunk) + torch.arange(len(branches)).view(count, length - 1)
    keep = torch.cat([anchors[:, None], in_branch], dim=1)
    return decoder.read(trunk + branches, keep.flatten()).view(count, length, -1)


def _trunk(response: Response, anchors: Tensor) -> Nodes:
    return Nodes.trunk(response.tokens[: int(anchors.max()) + 1])
