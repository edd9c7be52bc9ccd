"""The frozen target in training: its hidden states, and its probabilities along a response or a branch."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from specrecipe.distill.decoder import Decoder, Nodes
from specrecipe.distill.response import Response
from specrecipe.distill.rollouts import CachedRollout, RestartingRollout
from specrecipe.distill.vocabulary import Vocabulary
from specrecipe.facts.checkpoints.layers import LINEAR

REMEMBERED_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Forks:
    """A response that the target has read up to its last anchor."""

    states: Tensor
    score: Callable[[Tensor], Tensor]  # from a proposal at each anchor, to the logits at each of its positions


def is_recurrent(config: PreTrainedConfig) -> bool:
    return LINEAR in (getattr(config.get_text_config(), "layer_types", None) or ())


class Teacher:
    def __init__(self, model: PreTrainedModel, taps: tuple[int, ...], vocabulary: Vocabulary) -> None:
        """`taps` and `vocabulary` are the drafter's."""
        self.model, self._taps, self._vocabulary = model, taps, vocabulary
        self._is_recurrent = is_recurrent(model.config)
        self._remembered: dict[object, tuple[Tensor, ...]] = {}
        self._room = REMEMBERED_BYTES

    def states(self, response: Response) -> Tensor:
        if not self._taps:
            return torch.empty(0)
        return self._remember(("states", response), lambda: self._read(response, rows=1)[:1])[0]

    def recorded(self, response: Response) -> tuple[Tensor, ...]:
        """The states, and the log-probabilities of the drafter's tokens after each of the response's anchors."""

        def compute() -> tuple[Tensor, Tensor]:
            states, logits = self._read(response, rows=len(response.anchors))
            return states, self._vocabulary.narrow(logits.float().log_softmax(-1))

        return self._remember(("recorded", response), compute)

    @torch.no_grad()
    def fork(self, response: Response, anchors: Tensor) -> Forks:
        """The anchors ascend. With attention alone, the response and all its branches share one KV cache."""
        if self._is_recurrent:
            return Forks(self.states(response), partial(self._restart_each, response, anchors))
        decoder = Decoder(self.model)
        with self._tapping() as states:
            first = decoder.read(Nodes.trunk(response.tokens[: int(anchors[-1]) + 1]), keep=anchors)[:, None]

        @torch.no_grad()
        def score(drafts: Tensor) -> Tensor:
            if drafts.shape[1] == 1:
                return first
            rest = decoder.read(Nodes.branches(anchors, drafts[:, :-1]))
            return torch.cat([first, rest.view(len(anchors), -1, first.shape[-1])], dim=1)

        return Forks(_side_by_side(states), score)

    def roll_out(self, response: Response) -> CachedRollout | RestartingRollout:
        return (RestartingRollout if self._is_recurrent else CachedRollout)(self.model, response)

    @torch.no_grad()
    def _restart_each(self, response: Response, anchors: Tensor, drafts: Tensor) -> Tensor:
        rollout = self.roll_out(response)
        return torch.stack([rollout.verify(*pair) for pair in zip(anchors.tolist(), drafts.tolist(), strict=True)])

    @torch.no_grad()
    def _read(self, response: Response, rows: int) -> tuple[Tensor, Tensor]:
        tokens = torch.tensor([response.tokens[:-1]], device=self.model.device)
        with self._tapping() as states:
            logits = self.model(input_ids=tokens, logits_to_keep=rows, use_cache=False).logits[0, -rows:]
        return _side_by_side(states), logits

    def _remember(self, key: object, compute: Callable[[], tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Later epochs need no pass of the target for the responses that fit in the host's memory."""
        if key in self._remembered:
            return tuple(tensor.to(self.model.device) for tensor in self._remembered[key])
        tensors = compute()
        if (size := sum(tensor.nbytes for tensor in tensors)) <= self._room:
            self._room -= size
            self._remembered[key] = tuple(tensor.cpu() for tensor in tensors)
        return tensors

    @contextlib.contextmanager
    def _tapping(self) -> Iterator[list[Tensor]]:
        """Hooks, because transformers' own list of hidden states keeps every layer's and normalises the last."""
        states: list[Tensor] = []

        def keep_input(_: object, inputs: Any) -> None:
            states.append(inputs[0][0])

        def keep_output(_: object, __: object, output: Any) -> None:
            states.append((output[0] if isinstance(output, tuple) else output)[0])

        with contextlib.ExitStack() as hooks:
            for tap in self._taps:
                layer = self.model.get_decoder().layers[max(tap - 1, 0)]  # type: ignore[no-untyped-call]
                hook = layer.register_forward_hook(keep_output) if tap else layer.register_forward_pre_hook(keep_input)
                hooks.enter_context(hook)
            yield states


def _side_by_side(states: list[Tensor]) -> Tensor:
    return torch.cat(states, dim=-1) if states else torch.empty(0)
