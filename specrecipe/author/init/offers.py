"""The ways that a target can speculate, the most promising first."""

from typing import NamedTuple

from specrecipe.base.methods import DSPARK, MTP, NGRAM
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
    return [*offers, Offer(NGRAM.name, _STARTING_LENGTH, "needs no drafter; helps where answers repeat the prompt")]


def _published(sweep: PublishedPair) -> Offer:
    best = sweep.best
    speedup = f"{min(best.speedups):.2f}x to {max(best.speedups):.2f}x"
    return Offer(sweep.method, best.length, f"{speedup}  {sweep.drafter or 'built in'}", sweep.drafter, sweep)


def _built_in(target: Checkpoint, release: Release) -> list[Offer]:
    if target.built_in_dspark:
        return [Offer(DSPARK.name, target.trained_length or _STARTING_LENGTH, "the model's own DSpark drafter")]
    if not (release.mtp_head(target) and target.mtp_layers) or target.has_mtp_tensors is False:
        return []
    # vLLM refuses a length past the head's layers unless it is a multiple of them.
    length = target.mtp_layers if target.mtp_layers == 2 else _STARTING_LENGTH
    return [Offer(MTP.name, length, "the model's own multi-token prediction head")]
