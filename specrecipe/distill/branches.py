"""Drafting and scoring many proposals at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from specrecipe.distill.decoder import Decoder, Nodes
from specrecipe.distill.response import Response


@dataclass(frozen=True)
class Proposals:
    """One row for each anchor: the drafted tokens, and the logits that each was chosen from."""

    tokens: Tensor  # anchors x length
    logits: Tensor  # anchors x length x vocabulary


def draft_branches(decoder: Decoder, response: Response, anchors: Tensor, length: int) -> Proposals:
    """Draft greedily, as vLLM does, from every anchor together, in `length` passes."""
    steps = [decoder.read(_trunk(response, anchors), keep=anchors)]
    for depth in range(length - 1):
        newest = steps[-1].argmax(-1, keepdim=True)
        steps.append(decoder.read(Nodes.branches(anchors, newest, depth)))
    logits = torch.stack(steps, dim=1)
    return Proposals(logits.argmax(-1), logits)


def score_branches(decoder: Decoder, response: Response, anchors: Tensor, drafts: Tensor) -> Tensor:
    """The model's logits for each drafted position (anchors x length x vocabulary), in one pass."""
    trunk = _trunk(response, anchors)
    count, length = drafts.shape
    branches = Nodes.branches(anchors, drafts[:, :-1])
    in_branch = len(trunk) + torch.arange(len(branches)).view(count, length - 1)
    keep = torch.cat([anchors[:, None], in_branch], dim=1)
    return decoder.read(trunk + branches, keep.flatten()).view(count, length, -1)


def score_response(decoder: Decoder, response: Response) -> Tensor:
    """The model's logits after each anchor of the recorded answer (anchors x vocabulary)."""
    anchors = torch.tensor(response.anchors)
    return decoder.read(_trunk(response, anchors), keep=anchors)


def _trunk(response: Response, anchors: Tensor) -> Nodes:
    return Nodes.trunk(response.tokens[: int(anchors.max()) + 1])
