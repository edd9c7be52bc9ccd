"""Optimiser steps, each a pure function of the seed, the step's number and the state before."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from specrecipe.distill.objectives import Lesson, LossOf
from specrecipe.distill.ranks import ALONE, Ranks
from specrecipe.distill.response import Response

WARM_UP_SHARE = 0.1
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Training:
    objective: LossOf
    learning_rate: float
    batch_size: int
    seed: int


@dataclass(frozen=True)
class Step:
    loss: float
    supervised_tokens: int


class Trainer:
    """A step gives the same gradients on any number of ranks, since they only share out its responses."""

    def __init__(self, lesson: Lesson, responses: Sequence[Response], training: Training, ranks: Ranks = ALONE) -> None:
        self._lesson = lesson
        self._responses = responses
        self._training = training
        self.ranks = ranks
        self._parameters = list(lesson.drafter.weights.parameters())
        self._optimizer = torch.optim.Adam(self._parameters, betas=(0.9, 0.95), fused=True)
        self.steps_done = 0

    def step(self, progress: float) -> Step:
        """Learn from the next batch. `progress`, from 0 to 1, sets the learning rate."""
        step = self.find_gradients()
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        for group in self._optimizer.param_groups:
            group["lr"] = self._training.learning_rate * learning_rate_share(progress)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.steps_done += 1
        return step

    def find_gradients(self) -> Step:
        size = self._training.batch_size
        numbers = range(self.steps_done * size, (self.steps_done + 1) * size)
        losses = self.ranks.joined([self._accumulate(number) for number in self.ranks.share(numbers)])
        total, weight, supervised_tokens = map(sum, zip(*losses, strict=True))
        self.ranks.add_gradients(self._parameters)
        for parameter in self._parameters:
            if parameter.grad is not None:
                parameter.grad /= weight
        return Step(total / weight, supervised_tokens)

    def state(self) -> dict[str, Any]:
        weights = self._lesson.drafter.weights.state_dict()
        return {"weights": weights, "optimizer": self._optimizer.state_dict(), "steps_done": self.steps_done}

    def restore(self, state: dict[str, Any]) -> None:
        self._lesson.drafter.weights.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.steps_done = state["steps_done"]

    def _accumulate(self, number: int) -> tuple[float, int, int]:
        rng = random.Random(f"anchors {self._training.seed} {number}")
        target = self._lesson.teacher.model
        # The drafter's weights stay float32; beside a 16-bit target it computes in bfloat16.
        mixed = target.dtype.itemsize < torch.float32.itemsize
        # Without its cache, which would keep a weight's copy from a pass without gradients for the pass with them.
        with torch.autocast(target.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False):
            loss = self._training.objective(self._lesson, self._response(number), rng)
        torch.autograd.backward(loss.total)
        return loss.total.item(), loss.weight, loss.supervised_tokens

    def _response(self, number: int) -> Response:
        epoch, place = divmod(number, len(self._responses))
        order = list(self._responses)
        random.Random(f"order {self._training.seed} {epoch}").shuffle(order)
        return order[place]


def learning_rate_share(progress: float) -> float:
    """A linear rise, then a linear fall to zero."""
    return max(0.0, min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE)))
