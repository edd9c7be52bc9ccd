"""Is speculation on, in every step where it should be, and are its drafts of any use?"""

from ..base.intervals import chance_of_at_least
from ..base.result import Check, Level, Sample, Status
from ..base.settings import Drafting, Settings
from .levels import drafts_of, one_row_remedy

# A request may go without drafts for a step, as when it has just joined the batch.
_SPARE_STEPS = 1
MOST_UNDRAFTED = 0.1
# Under either of these, drafting costs more than it gives: accepted tokens per step, and per drafted token.
LEAST_PER_STEP, LEAST_RATE = 0.1, 0.02
_UNLIKELY = 1e-3
_STRAY_STEPS = 20  # so few drafts may all be rejected by chance
_WRONG_DRAFTER = "Check that the drafter's weights loaded and belong to this target."

Remark = tuple[Status, str, str]


def speculation_check(settings: Settings, levels: list[Level], observable: bool, switched_on: bool) -> Check:
    """`observable`: the server's counters were read. `switched_on`: they show that speculation is on."""

    def check(status: Status, message: str, remedy: str = "") -> Check:
        return Check(name="speculation", status=status, message=message, remedy=remedy)

    drafts, speculation = (
        [each for level in levels for each in drafts_of(level.samples)],
        settings.deployment.speculation,
    )
    if speculation is None:
        if drafts:
            remedy = "Start the server from the recipe with `method: none`."
            return check("fail", "The server speculates, though it should not.", remedy)
        return check("pass" if observable else "skip", "Speculation is off in the recipe.")
    drafting = [level for level in levels if level.proposal_length]
    if not drafting:
        return check("skip", "The schedule drafts nothing at these levels.")
    drafting = [level for level in drafting if any(map(_steps_to_draft, level.samples)) or drafts_of(level.samples)]
    if not drafting and (switched_on or not observable):
        return check("skip", "Not checked: the answers end before anything can be drafted.", "Ask for longer answers.")
    if not drafts and not observable:
        message = "There are no speculation statistics in the answers, or in the /metrics of a single replica."
        return check("undecided", message, "Test a single replica that runs without --disable-log-stats.")
    remarks = [_remark(level, speculation, settings, observable, switched_on) for level in drafting or levels]
    if found := sorted(filter(None, remarks), key=lambda remark: ("fail", "undecided", "warn").index(remark[0])):
        return check(*found[0])
    proposed, accepted = sum(d.proposed for d in drafts), sum(d.accepted for d in drafts)
    return check("pass", f"{accepted:.0f} of {proposed:.0f} drafted tokens were accepted.")


def _remark(
    level: Level, speculation: Drafting, settings: Settings, observable: bool, switched_on: bool
) -> Remark | None:
    drafts, where = drafts_of(level.samples), f"at concurrency {level.concurrency}"
    steps, proposed, accepted = (
        sum(getattr(each, name) for each in drafts) for name in ("steps", "proposed", "accepted")
    )
    if speculation.traits.looks_up and (drafts or switched_on):
        remedy = f"{speculation.method} helps only where answers repeat earlier text."
        what = "No draft was accepted" if drafts else "Nothing was drafted"
        return None if accepted else ("warn", f"{what} {where}.", remedy)
    may_pause = _schedule_may_pause(level, speculation, settings)
    may_stop = switched_on and level.proposal_length and 0 in settings.proposal_lengths_at(level.concurrency)
    if may_stop and not accepted and steps <= _STRAY_STEPS:
        message = (
            f"Next to nothing was drafted {where}, where the pipeline's batches may fall in a schedule row of length 0."
        )
        return "warn", message, one_row_remedy(settings, level)
    if not drafts:
        if not observable or (may_pause and level.other_traffic):
            return "undecided", f"No drafts could be counted {where}.", "Repeat on one idle replica."
        remedy = "Check that --speculative-config reached vLLM, and read its start-up log."
        return "fail", f"Speculation is off: the server drafted nothing {where}.", remedy
    if not accepted:
        return "fail", f"{proposed:.0f} tokens were drafted {where} and none accepted.", _WRONG_DRAFTER
    if not may_pause and (undrafted := _undrafted_steps(level)) > MOST_UNDRAFTED * (undrafted + steps):
        message = f"{undrafted / (undrafted + steps):.0%} of the decoding steps {where} had no draft."
        return "fail", message, "Read the server's log. Behind a load balancer, test each replica by its own address."
    has_floor = any(limit.measures == "acceptance" for limit in settings.bounds_at(level.concurrency))
    least = max(LEAST_PER_STEP * steps, LEAST_RATE * proposed)
    if not has_floor and 1 - chance_of_at_least(round(accepted) + 1, least) < _UNLIKELY:
        return "fail", f"Only {accepted:.0f} of {proposed:.0f} drafted tokens were accepted {where}.", _WRONG_DRAFTER
    return None


def _schedule_may_pause(level: Level, speculation: Drafting, settings: Settings) -> bool:
    """The batch is sometimes smaller than the concurrency, and larger under other traffic."""
    largest = settings.batch_sizes_at(level.concurrency)[-1]
    return any(not length and (first <= largest or level.other_traffic) for first, _, length in speculation.schedule)


def _steps_to_draft(sample: Sample) -> int:
    """The first token comes from the prompt."""
    return max(sample.output_tokens - 1 - _SPARE_STEPS, 0)


def _undrafted_steps(level: Level) -> float:
    """vLLM does not count a step without drafts, but each gave one token. A stop string loses the statistics."""
    known = [sample for sample in level.samples if sample.drafts or not sample.ended_at_stop_string]
    left = [_steps_to_draft(s) - (s.drafts.steps + s.drafts.accepted if s.drafts else 0) for s in known]
    # Counts that were split among requests from the counters are exact only in total.
    return max(sum(left), 0) if level.acceptance_source == "counters" else sum(max(each, 0) for each in left)
