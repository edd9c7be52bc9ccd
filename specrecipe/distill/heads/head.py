"""What the three heads share: the frozen embedding and output layer, and drafting along one response."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig

from specrecipe.distill.branches import Choose, Proposals, greedy
from specrecipe.distill.heads.blueprint import Blueprint
from specrecipe.distill.heads.layers import Keys
from specrecipe.distill.response import Response
from specrecipe.distill.vocabulary import Vocabulary

# Given the logits at one depth of every branch, and that depth: the tokens that the branches go on with.
Continue = Callable[[Tensor, int], Tensor]
_ANCHORS_AT_ONCE = 128


@dataclass(frozen=True)
class Lexicon:
    """Never trained. vLLM shares these with the target while they equal its own, which saves their memory."""

    embedding: Tensor
    output: Tensor
    vocabulary: Vocabulary

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embedding[tokens].float()

    def logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden.to(self.output.dtype), self.output).float()


@dataclass(frozen=True)
class HeadContext:
    tokens: Tensor
    features: Tensor  # the target's states, projected to the head's width
    keys: list[Keys]  # for each layer


class HeadNetwork(nn.Module, ABC):
    """The trained weights of one kind of head, and how they draft."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        # transformers supplies the defaults and reads the older spellings, as it does for vLLM.
        self.config: Any = AutoConfig.for_model(**blueprint.layer_config)
        self.blueprint = blueprint
        self.logit_scale = blueprint.keys.number("logit_scale") or 1.0
        self.fc = nn.Linear(len(blueprint.taps) * blueprint.target_width, self.config.hidden_size, bias=False)

    @abstractmethod
    def context(self, lexicon: Lexicon, tokens: Tensor, states: Tensor) -> HeadContext:
        """What every proposal along these tokens shares."""

    @abstractmethod
    def draft(self, lexicon: Lexicon, context: HeadContext, anchors: Tensor, length: int, go_on: Continue) -> Proposals:
        """A proposal reads the tokens up to its anchor, and the target's states before it."""


class HeadProposer:
    def __init__(self, network: HeadNetwork, lexicon: Lexicon, response: Response, states: Tensor) -> None:
        self._network, self._lexicon, self._response = network, lexicon, response
        self._device = states.device
        self._context = network.context(lexicon, torch.tensor(response.tokens, device=self._device), states.float())

    def propose(self, anchors: Tensor, length: int, choose: Choose) -> Proposals:
        return self._draft(anchors, length, lambda logits, _: self._lexicon.vocabulary.tokens(choose(logits)))

    def score(self, anchors: Tensor, drafts: Tensor) -> Tensor:
        drafts = drafts.to(self._device)
        return self._draft(anchors, drafts.shape[1], lambda _, depth: drafts[:, depth]).logits

    def propose_next(self, anchor: int, length: int) -> list[int]:
        return self.propose(torch.tensor([anchor]), length, greedy).tokens[0].tolist()

    def guesses(self, length: int) -> list[list[int]]:
        groups = torch.tensor(self._response.anchors).tensor_split(len(self._response.anchors) // _ANCHORS_AT_ONCE + 1)
        return [row for anchors in groups for row in self.propose(anchors, length, greedy).tokens.tolist()]

    def _draft(self, anchors: Tensor, length: int, go_on: Continue) -> Proposals:
        return self._network.draft(self._lexicon, self._context, anchors.to(self._device), length, go_on)
