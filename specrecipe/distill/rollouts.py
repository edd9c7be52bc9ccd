"""A language model following one response, one proposal after another."""

import copy

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from specrecipe.distill.decoder import Decoder, Nodes, cache_argument
from specrecipe.distill.response import Response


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


class RestartingRollout:
    """For a target with linear attention, whose recurrent state can be neither masked nor rewound.

    The state follows the response alone, and each proposal is read from a copy of it.
    """

    def __init__(self, model: PreTrainedModel, response: Response) -> None:
        self._model, self._recorded = model, response.tokens
        self._cache = DynamicCache(config=model.config)
        self._length = 0

    def verify(self, anchor: int, draft: list[int]) -> Tensor:
        """The logits for each position of `draft`. Its anchor lies past the anchor of the call before."""
        self._read(list(self._recorded[self._length : anchor]), self._cache, last=1)
        self._length = anchor
        return self._read([self._recorded[anchor], *draft[:-1]], copy.deepcopy(self._cache), last=len(draft))

    def _read(self, tokens: list[int], cache: DynamicCache, last: int) -> Tensor:
        device = self._model.device
        logits: Tensor = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=self._length + torch.arange(len(tokens), device=device)[None],
            logits_to_keep=last,
            use_cache=True,
            **{cache_argument(self._model): cache},
        ).logits[0]
        return logits
