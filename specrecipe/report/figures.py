"""Figures that compare one result with another, and how they are written."""

from collections import defaultdict

from specrecipe.base.intervals import Estimate, estimate_from, jackknife, quotient
from specrecipe.base.result import Level, Result
from specrecipe.base.summary import show
from specrecipe.recipe.sections.tune import Objective

_MILLISECONDS = Estimate(value=1000, low=1000, high=1000, count=2**31)


def speed_of(level: Level | None, objective: Objective) -> Estimate | None:
    """Tokens per second: the whole server's, or those that one user sees."""
    if level is None:
        return None
    speed = level.tokens_per_second if objective == "throughput" else quotient(_MILLISECONDS, level.time_per_token_ms)
    return speed if speed and speed.value > 0 else None


def speedup_of(level: Level, baseline: Result | None, objective: Objective) -> Estimate | None:
    if baseline is None:
        return level.speedup if objective == "throughput" else None
    return quotient(speed_of(level, objective), speed_of(baseline.level(level.concurrency), objective))


def accepted_length_ratio(new: Level, old: Level) -> Estimate | None:
    """The ratio is paired by prompt if both levels had the same prompts, so that their difficulty cancels out."""
    ours, theirs = _drafts_by_prompt(new), _drafts_by_prompt(old)
    if not (new.accepted_length and old.accepted_length) or ours.keys() != theirs.keys() or len(ours) < 2:
        return quotient(new.accepted_length, old.accepted_length)
    rows = [(*ours[prompt], *theirs[prompt]) for prompt in ours]
    return estimate_from(*jackknife(rows, _ratio), len(rows))


def _drafts_by_prompt(level: Level) -> dict[str, list[float]]:
    """Sum the accepted tokens and the steps for each prompt.

    Counts taken from the server's counters belong to no prompt, and are left out.
    """
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for sample in level.samples if level.acceptance_source == "requests" else ():
        if sample.drafts and sample.drafts.steps > 0:
            totals[sample.prompt][0] += sample.drafts.accepted
            totals[sample.prompt][1] += sample.drafts.steps
    return totals


def _ratio(accepted: float, steps: float, old_accepted: float, old_steps: float) -> float:
    return (1 + accepted / steps) / (1 + old_accepted / old_steps)


def has_interval(figure: Estimate) -> bool:
    return figure.low < figure.high


def as_number(figure: Estimate | None) -> str:
    if figure is None:
        return "-"
    return show(figure) if has_interval(figure) else show(figure).partition(" ")[0]


def as_factor(figure: Estimate | None) -> str:
    if figure is None:
        return "-"
    return f"{figure.value:.2f}×" + (f" ({figure.low:.2f} to {figure.high:.2f})" if has_interval(figure) else "")


def as_gain(ratio: Estimate | None) -> str:
    if ratio is None:
        return "-"
    interval = f" ({ratio.low - 1:+.1%} to {ratio.high - 1:+.1%})" if has_interval(ratio) else ""
    return f"{ratio.value - 1:+.1%}{interval}"


def one_line(result: Result, baseline: Result | None, objective: Objective) -> str:
    """Summarise a trial in one line, for the progress log."""
    parts = []
    for level in result.levels:
        speed, speedup = speed_of(level, objective), speedup_of(level, baseline, objective)
        figure = f"{speedup.value:.2f}×" if speedup else f"{as_number(speed).partition(' ')[0]} tokens/s"
        accepted = f" (accepted length {level.accepted_length.value:.2f})" if level.accepted_length else ""
        parts.append(f"{figure} at concurrency {level.concurrency}{accepted}")
    return "; ".join(parts) + "."
