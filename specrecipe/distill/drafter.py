"""What training and evaluation ask of a drafter. They use nothing else, so a new kind is one class."""

from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from specrecipe.distill.branches import Choose, Proposals
from specrecipe.distill.response import Response
from specrecipe.distill.vocabulary import Vocabulary


class Proposer(Protocol):
    """A drafter at work on one response. Its logits have one column for each token of its own vocabulary."""

    def propose(self, anchors: Tensor, length: int, choose: Choose) -> Proposals:
        """Independent proposals from all the anchors."""

    def score(self, anchors: Tensor, drafts: Tensor) -> Tensor:
        """The logits along given proposals."""

    def propose_next(self, anchor: int, length: int) -> list[int]:
        """One greedy proposal. Its anchor lies past the anchor of the call before."""

    def guesses(self, length: int) -> list[list[int]]:
        """The greedy proposal from each of the response's anchors, at least up to its first wrong token."""


class Drafter(Protocol):
    @property
    def weights(self) -> nn.Module:
        """What the optimiser changes."""

    @property
    def taps(self) -> tuple[int, ...]:
        """The target's hidden states that it reads: 0 is the embedding, and N the output of layer N."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def read(self, response: Response, states: Tensor) -> Proposer:
        """`states` has the tapped states side by side, with one row for each token up to the last anchor used."""

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        """Write a checkpoint that vLLM loads."""
