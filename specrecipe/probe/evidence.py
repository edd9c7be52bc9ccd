"""Decides whether chance explains the scores that the target gave to the tokens of some answers.

A tier is a degree of surprise, and an event is a token that reaches it. On a healthy server, each event has a known
probability. Answers fail when they hold far more events of some tier than those probabilities add up to.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.intervals import chance_of_at_least

# For greedy tokens: a gap in nats beyond smoke.tie_margin, and the share of tokens for which rounding may cause it.
# Quantised mixtures of experts differ that much between a prefill and a decoding step.
GREEDY_TIERS = {0.0: 2e-3, 4.0: 2e-5}
# For sampled tokens: the most probability that the tail of a tier may hold.
SAMPLED_TIERS = (0.5, 0.05, 0.005)
_SAMPLING_SLACK = 1.1
SIGNIFICANCE = 1e-4

Tier = tuple[str, float]


class Score(NamedTuple):
    gap: float  # nats under the target's likeliest token
    likeliest: int
    top: tuple[float, ...]  # log-probabilities, falling
    exact: bool = True  # otherwise the token is beyond `top`, and the gap is at least this
    confirmed: bool = False  # from a request for this one token
    choice: str = ""  # the likeliest token's text


@dataclass
class Events:
    expected: float = 0
    positions: list[int] = field(default_factory=list)


def greedy_events(scores: dict[int, Score], margin: float) -> dict[Tier, Events]:
    departures = [at for at, score in scores.items() if score.gap > margin]
    return {
        ("greedy", beyond): Events(share * len(scores), [at for at in departures if scores[at].gap > margin + beyond])
        for beyond, share in GREEDY_TIERS.items()
    }


def sampled_events(scores: dict[int, Score], temperature: float) -> dict[Tier, Events]:
    """One-sided, since top-k and top-p, which the server may add by itself, only make rare tokens rarer."""
    events = {("sampled", most): Events(GREEDY_TIERS[0] * len(scores)) for most in SAMPLED_TIERS}
    for at, score in scores.items():
        tails = _tails(score.top, temperature)
        for (_, most), tier in events.items():
            rank = next((rank for rank, tail in enumerate(tails) if tail <= most), None)
            if rank is not None:
                tier.expected += _SAMPLING_SLACK * tails[rank]
                if score.gap > score.top[0] - score.top[rank] + 1e-6:
                    tier.positions.append(at)
    return events


def _tails(top: tuple[float, ...], temperature: float) -> list[float]:
    """For each listed token, a bound on the chance of a less likely one. It holds for temperatures up to 1."""
    weights = [math.exp((logprob - top[0]) / temperature) for logprob in top]
    unlisted = max(1 - sum(map(math.exp, top)), 0) / math.exp(top[0])
    rest = unlisted * math.exp((top[-1] - top[0]) * (1 / temperature - 1))
    total = sum(weights) + rest
    return [(sum(weights[rank + 1 :]) + rest) / total for rank in range(len(top))]


def unexplained(answers: Iterable[dict[Tier, Events]], significance: float) -> Tier | None:
    """The rarest tier of which these answers hold too many events."""
    totals: dict[Tier, tuple[int, float]] = {}
    for events in answers:
        for tier, own in events.items():
            count, expected = totals.get(tier, (0, 0))
            totals[tier] = count + len(own.positions), expected + own.expected
    excessive = (
        tier
        for tier, (count, expected) in reversed(totals.items())
        if count > max(expected, 1) and chance_of_at_least(count, expected) < significance
    )
    return next(excessive, None)
