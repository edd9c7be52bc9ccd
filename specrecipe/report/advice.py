"""A tuning run's recommendation, in words."""

import json
from typing import Any

from specrecipe.base.baselines import unusable_because
from specrecipe.base.result import Result
from specrecipe.base.settings import Drafting
from specrecipe.report.comparison import choice_name
from specrecipe.report.document import Chapter, Table
from specrecipe.report.figures import as_factor, as_gain, has_interval
from specrecipe.report.tuning_run import TuningRun

_MEASURES = {"throughput": "output tokens/s", "time_per_token": "speed for each user (1 / time per token)"}


def advice_section(run: TuningRun, prefix: str, *, is_ours: bool = True) -> Chapter:
    """`is_ours` is false for figures that someone else measured, which `tune` cannot measure again."""
    advice = run.recommendation
    speculation = run.result_of(advice.winner).deployment.speculation
    if broken := next((baseline for baseline in run.baselines if baseline.output_corrupt), None):
        return Chapter(f"{prefix}Recommendation", f"There is none: the baseline {unusable_because(broken)}")
    if run.nothing_works:
        return Chapter(
            f"{prefix}Recommendation", "Every speculative launch failed, so only speculation off is known to work."
        )
    paragraphs = [_against_runner_up(run)]
    if speculation:
        over = ", as a geometric mean over the levels" if len(advice.levels) > 1 else ""
        paragraphs.insert(
            0, f"It gives {as_factor(advice.winner.speedup)} the baseline's {_MEASURES[run.objective]}{over}."
        )
    if speculation and advice.winner.speedup.low <= 1:
        paragraphs.append(
            "It is probably faster than speculation off, but that is not certain. Raise smoke.requests to find out."
        )
    paragraphs += [
        f"Without speculation, a later launch ran at {repeat.speed_ratio:.1%} of the first one's speed. "
        "The recommendation allows for that drift."
        for repeat in run.repeated_baselines
    ]
    if run.is_unconfirmed:
        paragraphs.append("It was measured by switching alone. Run tune without --no-confirm to test it in full.")
    if speculation and run.vllm_args:
        paragraphs.append("It was measured with the graph limit below, without which long lengths are slower.")
    if speculation and is_ours:
        paragraphs.append(_doubt_of_output(run.result_of(advice.winner)))
    if speculation and speculation.schedule:
        paragraphs.append("Each row of the schedule gives a length to a range of batch sizes: [from, to, length].")
    return Chapter(
        heading=f"{prefix}Recommendation",
        lead=f"Use {choice_name(run, advice.winner)}." if speculation else "Turn speculation off.",
        paragraphs=[text for text in paragraphs if text],
        code=_as_recipe(speculation) + (_as_flags(run.vllm_args) if speculation else ""),
        table=_by_level(run) if len(advice.levels) > 1 else None,
    )


def _doubt_of_output(result: Result) -> str:
    audit = next((check for check in result.checks if check.name == "audit"), None)
    if audit is None:
        return "Its answers were not audited. `specrecipe tune --fresh` measures it again, with the audit."
    return "" if audit.status == "pass" else f"Its answers did not pass the audit. {audit.message}"


def _against_runner_up(run: TuningRun) -> str:
    runner_up, lead = run.recommendation.runner_up, run.recommendation.lead
    if not (runner_up and lead):
        return ""
    if run.recommendation.runner_up_within_drift:
        return (
            f"{choice_name(run, runner_up)} measured {as_factor(runner_up.speedup)}, but drift between the launches "
            "could explain that gain. To measure again on a steadier machine, run tune with --fresh."
        )
    against = f"Against the next best ({choice_name(run, runner_up)}) it is {as_gain(lead)}"
    if lead.low > 1 or not has_interval(lead):
        return f"{against}."
    reason = "a tie, which goes to the shorter or simpler setting" if lead.value < 1 else "a lead within the noise"
    return f"{against}: {reason}."


def _as_recipe(speculation: Drafting | None) -> str:
    if speculation is None:
        return "speculation:\n  method: none"
    keys = {
        "method": speculation.method,
        "drafter": speculation.drafter,
        "proposal_length": speculation.proposal_length,
        "schedule": [list(row) for row in speculation.schedule],
        "options": speculation.options and json.dumps(speculation.options),
    }
    return "\n".join(["speculation:", *(f"  {key}: {value}" for key, value in keys.items() if value)])


def _as_flags(flags: dict[str, Any]) -> str:
    lines = "".join(f"\n    {name}: {json.dumps(value)}" for name, value in flags.items())
    return lines and f"\nvllm:\n  args:{lines}"


def _by_level(run: TuningRun) -> Table:
    winner = run.recommendation.winner
    rows = []
    for level in run.recommendation.levels:
        measured = run.result_of(winner).level(level.concurrency)
        better = level.best.trial != winner.trial
        rows.append(
            [
                str(level.concurrency),
                str(measured.proposal_length) if measured else "-",
                as_factor(level.recommended_speedup),
                f"{choice_name(run, level.best)}: {as_factor(level.best.speedup)}" if better else "-",
            ]
        )
    return Table(["Concurrency", "Length", "Speedup", "Best for this level alone"], rows).without_empty_columns()
