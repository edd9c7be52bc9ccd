"""The ways that a target can speculate, the most promising first."""

from typing import NamedTuple

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.published import PublishedPair, sweeps_for
from specrecipe.facts.releases import Release

_STARTING_LENGTH = 3


class Offer(NamedTuple):
    method: str
    length: int
    about: str
    drafter: str | None = None
    sweep: PublishedPair | None = None  # where it has been measured


def offers_for(model: str, target: Checkpoint | None, release: Release) -> list[Offer]:
    offers = [_published(sweep) for sweep in sweeps_for(model)]
    if target and not offers:
        offers += _built_in(target, release)
    return [*offers, Offer("ngram", _STARTING_LENGTH, "needs no drafter; helps where answers repeat the prompt")]


def _published(sweep: PublishedPair) -> Offer:
    best = sweep.best
    speedup = f"{min(best.speedups):.2f}x to {max(best.speedups):.2f}x"
    return Offer(sweep.method, best.length, f"{speedup}  {sweep.drafter or 'built in'}", sweep.drafter, sweep)


def _built_in(target: Checkpoint, release: Release) -> list[Offer]:
    if target.built_in_dspark:
        return [Offer("dspark", target.trained_length or _STARTING_LENGTH, "the model's own DSpark drafter")]
    names = (target.model_type, target.text_model_type, *target.architectures)
    has_head = any(name in release.mtp_heads for name in names if name)
    if not (has_head and target.mtp_layers) or target.has_mtp_tensors is False:
        return []
    # vLLM refuses a length past the head's layers unless it is a multiple of them.
    length = target.mtp_layers if target.mtp_layers == 2 else _STARTING_LENGTH
    return [Offer("mtp", length, "the model's own multi-token prediction head")]
