"""Build the whole observation from the counts of each replica."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from specrecipe.base.methods import Method
from specrecipe.facts.published import sweeps
from specrecipe.report.observation import Observation, ObservedGroup, ObservedReplica
from specrecipe.tune.observe.advice import LEAST_DRAFTS, accepts_everything, advise, has_collapsed
from specrecipe.tune.observe.counts import pooled
from specrecipe.tune.observe.lengths import Slopes
from specrecipe.tune.observe.outliers import reasons_to_stand_out
from specrecipe.tune.observe.windows import Window

_SEVERAL_GROUPS = "These servers differ in model or in proposal length, so each group has its own figures and advice."


def observation_of(windows: Sequence[Window], method: Method | None, notes: Sequence[str]) -> Observation:
    slopes = Slopes.published(sweeps(), method)
    alike: dict[tuple[str | None, bool, int | None], list[Window]] = defaultdict(list)
    for window in windows:
        alike[window.model, window.counts.speculates, window.counts.proposal_length].append(window)
    reasons: dict[str, list[str]] = {}
    groups = []
    for (model, speculates, _), members in alike.items():
        counts = [window.counts for window in members]
        reasons |= {window.name: reasons_to_stand_out(window.counts, counts) for window in members}
        ordinary = [window.counts for window in members if not reasons[window.name]]
        unusual = [window.counts for window in members if reasons[window.name]]
        advice = advise(ordinary, unusual, slopes, method)
        groups.append(ObservedGroup(model=model, **dict(pooled(counts).figures), **dict(advice)))
        for window in (window for window in members if window.is_stalled):
            reasons[window.name].append(
                "It had running requests but generated no token between its readings, so it may be stuck."
            )
        if not speculates and any(other.model == model and other.counts.speculates for other in windows):
            for window in members:
                reasons[window.name].append("It has no speculation, and other replicas of its model do.")
    # A server without speculation adds nothing to the figures of those that have it.
    telling = [group for group in groups if group.drafts is not None] or groups
    whole = telling[0] if len(telling) == 1 else ObservedGroup(advice=_SEVERAL_GROUPS)
    return Observation(
        **dict(whole),
        method=method.name if method else None,
        groups=groups,
        replicas=[_replica(window, reasons[window.name]) for window in windows],
        notes=[*notes, *_cautions(windows, method)],
    )


def _replica(window: Window, reasons: list[str]) -> ObservedReplica:
    return ObservedReplica(
        name=window.name,
        model=window.model,
        since_start=window.since_start,
        stands_out=bool(reasons),
        reasons=reasons,
        **dict(window.counts.figures),
    )


def _cautions(windows: Sequence[Window], method: Method | None) -> Iterator[str]:
    for window in windows:
        counts = window.counts
        is_judged = counts.drafts >= LEAST_DRAFTS and not counts.trims_verification and not (method and method.looks_up)
        if is_judged and has_collapsed(counts):
            yield (
                f"{window.name} accepts almost no drafts. Unless the method is ngram or suffix, the drafter does not "
                "match the target or the server is broken, and no length will fix that. Read some of its replies."
            )
        elif is_judged and accepts_everything(counts):
            yield (
                f"{window.name} accepts almost every draft, as when the output repeats itself or acceptance is "
                "synthetic. Read some of its replies."
            )
    varying = [window.counts for window in windows if window.counts.drafts_vary or window.counts.trims_verification]
    if any(counts.acceptance_where_drafted is None for counts in varying):
        yield "Not every draft reaches the later positions, so their acceptance is lower than at a fixed length."
    elif varying:
        yield "Drafts vary in length, so acceptance at a position is among the drafts that were at least that long."
