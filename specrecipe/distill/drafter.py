"""What training asks of a drafter, and the standalone kind that answers it."""

from typing import Protocol

from torch import Tensor, nn
from transformers import PreTrainedModel

from specrecipe.distill.branches import Proposals, draft_branches, score_branches, score_response
from specrecipe.distill.decoder import Decoder, Nodes
from specrecipe.distill.response import Response


class Rollout(Protocol):
    """Drafts along one response, a proposal at a time."""

    def propose(self, anchor: int, length: int) -> list[int]:
        """The tokens that follow `anchor`, which lies past the anchor of the call before."""


class Drafter(Protocol):
    """Objectives and evaluation use nothing but this, so a new kind of drafter is one class."""

    @property
    def weights(self) -> nn.Module:
        """What the optimiser changes."""

    def propose(self, response: Response, anchors: Tensor, length: int) -> Proposals:
        """Independent proposals from all the anchors."""

    def score(self, response: Response, anchors: Tensor, drafts: Tensor) -> Tensor:
        """The logits along proposals made earlier."""

    def follow(self, response: Response) -> Tensor:
        """The logits after each anchor of the recorded answer."""

    def roll_out(self, response: Response) -> Rollout:
        """A start on drafting one proposal after another."""


class StandaloneDrafter:
    """vLLM's `draft_model`: a small language model that sees tokens and nothing of the target."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.weights = model

    def propose(self, response: Response, anchors: Tensor, length: int) -> Proposals:
        return draft_branches(Decoder(self.weights), response, anchors, length)

    def score(self, response: Response, anchors: Tensor, drafts: Tensor) -> Tensor:
        return score_branches(Decoder(self.weights), response, anchors, drafts)

    def follow(self, response: Response) -> Tensor:
        return score_response(Decoder(self.weights), response)

    def roll_out(self, response: Response) -> "CachedRollout":
        return CachedRollout(self.weights, response)


class CachedRollout:
    """One model's side of draft and verify. Its KV cache keeps whatever the answer confirmed."""

    def __init__(self, model: PreTrainedModel, response: Response) -> None:
        self._decoder = Decoder(model)
        self._recorded = response.tokens
        self._cached: list[int] = []
        self._confirmed = 0

    def propose(self, anchor: int, length: int) -> list[int]:
        draft: list[int] = []
        unread = self._unread(anchor)
        for _ in range(length):
            unread = [int(self._read(unread, last=1).argmax())]
            draft += unread
        return draft

    def verify(self, anchor: int, draft: list[int]) -> Tensor:
        """The logits for each position of `draft`, in one pass."""
        return self._read(self._unread(anchor) + draft[:-1], last=len(draft))

    def _unread(self, anchor: int) -> list[int]:
        """Drop rejected tokens from the cache, and return what it lacks up to `anchor`."""
        limit = min(len(self._cached), anchor)
        kept = self._confirmed
        while kept < limit and self._cached[kept] == self._recorded[kept]:
            kept += 1
        self._confirmed = kept
        self._decoder.rewind(kept)
        del self._cached[kept:]
        return list(self._recorded[kept : anchor + 1])

    def _read(self, tokens: list[int], last: int) -> Tensor:
        nodes = Nodes.trunk(tokens, start=len(self._cached))
        keep = nodes.positions[-last:] - len(self._cached)
        self._cached += tokens
        return self._decoder.read(nodes, keep)
