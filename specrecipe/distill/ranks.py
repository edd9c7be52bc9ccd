"""The processes that torchrun starts, one for each GPU. Each holds both models and takes a share of the responses."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest
from typing import Any, TypeVar

import torch
from torch import distributed

Item = TypeVar("Item")
# One rank may spend hours on responses while the others wait. torchrun ends them all when one fails.
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the first rank writes checkpoints and the result."""
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.count]

    def joined(self, share: Sequence[Item]) -> list[Item]:
        """Every rank's results for its `share` of some items, in the order of those items."""
        return [item for row in zip_longest(*self.gather(share)) for item in row if item is not None]

    def gather(self, value: Item) -> list[Item]:
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def add_gradients(self, parameters: Sequence[torch.nn.Parameter]) -> None:
        if self.count == 1:
            return
        # A weight that no response reached keeps no gradient, so that Adam skips it as it does in one process.
        reached = self.gather([parameter.grad is not None for parameter in parameters])
        for parameter, *on_each_rank in zip(parameters, *reached, strict=True):
            if any(on_each_rank):
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                distributed.all_reduce(parameter.grad)


ALONE = Ranks()


def launched_rank() -> Ranks:
    return Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_launched() else ALONE


def is_launched() -> bool:
    """By torchrun. Other schedulers set RANK and WORLD_SIZE too, for processes that know nothing of each other."""
    return "TORCHELASTIC_RUN_ID" in os.environ


@contextlib.contextmanager
def joining(device: torch.device) -> Iterator[Ranks]:
    ranks = launched_rank()
    if ranks.count == 1:
        yield ranks
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # On ROCm, PyTorch's nccl is RCCL.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield ranks
    distributed.destroy_process_group()
