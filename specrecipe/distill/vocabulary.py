"""The tokens that a drafter can propose, which may be only the commonest of the target's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from specrecipe.distill.response import Response


@dataclass(frozen=True)
class Vocabulary:
    kept: Tensor | None = None  # the target's token for each column of the drafter's logits; None keeps them all

    def tokens(self, columns: Tensor) -> Tensor:
        return columns if self.kept is None else self.kept[columns]

    def narrow(self, log_probs: Tensor) -> Tensor:
        """Not renormalised: what the target gives to other tokens is acceptance that the drafter cannot have."""
        return log_probs if self.kept is None else log_probs.index_select(-1, self.kept)

    def coverage(self, responses: Sequence[Response]) -> float:
        """The share of the answers' tokens that the drafter could have proposed."""
        tokens = torch.tensor([token for response in responses for token in response.answer])
        return 1.0 if self.kept is None else torch.isin(tokens, self.kept.cpu()).float().mean().item()


def commonest_tokens(responses: Sequence[Response], count: int, target_vocabulary: int) -> Tensor:
    """In ascending order. Ties go to the lower id, which in a BPE vocabulary is the commoner token elsewhere."""
    tokens = torch.tensor([token for response in responses for token in response.answer])
    by_use = torch.bincount(tokens, minlength=target_vocabulary).argsort(descending=True, stable=True)
    return by_use[:count].sort().values
