"""vLLM's `draft_model`: a small language model that sees tokens and nothing of the target."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import PreTrainedModel

from specrecipe.distill.branches import Choose, Proposals, draft_branches, greedy, score_branches
from specrecipe.distill.decoder import Decoder
from specrecipe.distill.response import Response
from specrecipe.distill.rollouts import CachedRollout
from specrecipe.distill.sources import CheckpointFiles, config_of, write_companions
from specrecipe.distill.vocabulary import Vocabulary


class StandaloneDrafter:
    taps = ()
    vocabulary = Vocabulary()

    def __init__(self, model: PreTrainedModel, source: CheckpointFiles | None = None) -> None:
        self.weights, self._source = model, source

    def read(self, response: Response, states: Tensor) -> "StandaloneProposer":
        return StandaloneProposer(self.weights, response)

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        torch.nn.Module.to(self.weights, dtype)
        self.weights.save_pretrained(folder)
        if self._source:
            write_companions(self._source, config_of(self._source), str(dtype), folder)


class StandaloneProposer:
    def __init__(self, model: PreTrainedModel, response: Response) -> None:
        self._model, self._response = model, response
        self._rollout = CachedRollout(model, response)

    def propose(self, anchors: Tensor, length: int, choose: Choose) -> Proposals:
        return draft_branches(Decoder(self._model), self._response, anchors, length, choose)

    def score(self, anchors: Tensor, drafts: Tensor) -> Tensor:
        return score_branches(Decoder(self._model), self._response, anchors, drafts)

    def propose_next(self, anchor: int, length: int) -> list[int]:
        return self._rollout.propose(anchor, length)

    def guesses(self, length: int) -> list[list[int]]:
        """While a proposal repeats the response, the drafter sees only the response, so one pass tells them all."""
        anchors = torch.tensor(self._response.anchors)
        best = self.propose(anchors, 1, greedy).tokens[:, 0].tolist()
        return [best[start : start + length] for start in range(len(best))]
