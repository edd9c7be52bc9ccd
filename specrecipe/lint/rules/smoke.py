"""Rules about the smoke test: its floors, its load, its workload and its baseline."""

from collections.abc import Iterator

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import InputError
from specrecipe.base.limits import LIMITS
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject
from specrecipe.plan.inputs import in_pod_only, workload_of

_EXPECT = ("smoke", "expect")


@rule("unreachable-floor", "error", "A floor on accepted length is above what the proposal length allows.")
def unreachable_floor(subject: Subject) -> Iterator[Fault]:
    """A step produces at most the proposal length plus one token, so the smoke test could never pass."""
    smoke = subject.plan.smoke
    floors = smoke.limits().get("min_accepted_length", {})
    lengths = _proposal_lengths(subject) if floors else {}
    by_level = isinstance(smoke.expect.min_accepted_length, dict)
    for level, floor in floors.items():
        if lengths[level] and floor > lengths[level] + 1:
            where = f" at concurrency {level}" if subject.plan.speculator.schedule else ""
            yield Fault(
                (*_EXPECT, "min_accepted_length", *([str(level)] if by_level else [])),
                f"With a proposal length of {lengths[level]}{where}, accepted length cannot reach {floor:g}.",
                f"Lower the floor well under {lengths[level] + 1}, or lengthen the proposal.",
            )


def _proposal_lengths(subject: Subject) -> dict[int, int]:
    if not subject.plan.speculator.schedule:
        return dict.fromkeys(subject.plan.smoke.concurrency, subject.length)
    from specrecipe.plan.smoke import proposal_lengths  # the probe's models take a while to load

    return proposal_lengths(subject.plan)


@rule("floor-without-level", "error", "A floor or ceiling names a concurrency that the smoke test does not run.")
def floor_without_level(subject: Subject) -> Iterator[Fault]:
    """The limit looks like a check, but is never applied. This is only a warning if the limit and `smoke.concurrency`
    are set in different files.
    """
    smoke, locate = subject.plan.smoke, subject.loaded.locate
    for key, limit in smoke.expect:
        for level in sorted(set(limit) - set(smoke.concurrency)) if isinstance(limit, dict) else ():
            route = (*_EXPECT, key, str(level))
            stated_apart = "concurrency" in smoke.model_fields_set and (
                locate(route).file != locate(("smoke", "concurrency")).file
            )
            yield Fault(
                route,
                f"{key} at concurrency {level} is never checked, because smoke.concurrency is "
                f"{list(smoke.concurrency)}.",
                f"Add {level} to smoke.concurrency, or remove the limit ('{level}: null' removes an inherited one).",
                severity="warning" if stated_apart else None,
            )


@rule("no-floor", "note", "The smoke test has no floor on acceptance, or none on speed.")
def no_floor(subject: Subject) -> Iterator[Fault]:
    """Drafts can be accepted often and still slow the server down, so the smoke test needs a floor on both acceptance
    and speed.
    """
    gated = {LIMITS[key].measures for key, bounds in subject.plan.smoke.limits().items() if bounds}
    missing = [kind for kind in ("acceptance", "speed") if kind not in gated]
    if missing and subject.plan.speculator.enabled:
        remedy = "`specrecipe smoke --write-floors` sets floors from a run."
        yield Fault(_EXPECT, f"The smoke test has no floor on {' or '.join(missing)}.", remedy)


@rule("too-few-requests", "warning", "The smoke test has fewer requests than its concurrency.")
def too_few_requests(subject: Subject) -> Iterator[Fault]:
    """To reach a concurrency level, that many requests must be in flight. The smoke test therefore sends more requests
    than the recipe says.
    """
    smoke = subject.plan.smoke
    busiest = max(smoke.concurrency)
    if "requests" in smoke.model_fields_set and smoke.requests < busiest:
        yield Fault(
            ("smoke", "requests"),
            f"{smoke.requests} requests cannot reach a concurrency of {busiest}, so {busiest} will be sent at that "
            "level.",
            f"Set smoke.requests to {2 * busiest} or more, which also gives a steady state to measure.",
        )


@rule("answer-exceeds-context", "error", "The smoke test asks for answers longer than the context.")
def answer_exceeds_context(subject: Subject) -> Iterator[Fault]:
    """vLLM refuses a request whose max_tokens exceeds the context."""
    smoke, context = subject.plan.smoke, subject.plan.stated_context
    if context and "max_tokens" in smoke.model_fields_set and smoke.max_tokens > context:
        yield Fault(
            ("smoke", "max_tokens"),
            f"Answers of {smoke.max_tokens} tokens do not fit in a context of {context}.",
            "Lower smoke.max_tokens, or raise target.max_model_len.",
        )


@rule("bad-workload", "error", "The smoke test's file of prompts is missing or has a bad row.")
def bad_workload(subject: Subject) -> Iterator[Fault]:
    """The smoke test would fail on this file, but only after the server has loaded."""
    source, route = subject.plan.smoke.workload, ("smoke", "workload")
    if source in BUILT_IN_WORKLOADS:
        return

    if in_pod_only(source):
        yield _left_to_the_pod(route, source)
        return
    try:
        workload_of(subject.plan)
    except InputError as error:
        yield Fault(route, error.message, error.remedy)


@rule("repeated-prompts", "warning", "Suffix decoding needs more distinct prompts than the workload has.")
def repeated_prompts(subject: Subject) -> Iterator[Fault]:
    """Suffix decoding drafts from earlier answers, so the smoke test never repeats a prompt to it."""
    smoke = subject.plan.smoke
    if not subject.method.remembers_answers:
        return

    try:
        count = len(workload_of(subject.plan).prompts)
    except InputError:
        return
    needed = sum(max(smoke.requests, level) for level in smoke.concurrency)
    if count < needed and ("requests" in smoke.model_fields_set or count < sum(smoke.concurrency)):
        yield Fault(
            ("smoke", "requests"),
            f"The concurrency levels need {needed} distinct prompts and the workload has {count}, so fewer will be "
            "sent.",
            "Add prompts, or lower smoke.requests.",
        )


@rule("baseline-mismatch", "error", "The saved baseline is missing, or was measured on another deployment.")
def baseline_mismatch(subject: Subject) -> Iterator[Fault]:
    """A speedup over a baseline with another model, image, layout or load says nothing about speculation. If the
    prompts differ only because this release of specrecipe reads the workload more correctly, lint gives a warning and
    the comparison is skipped.
    """
    path, route = subject.plan.smoke.baseline, ("smoke", "baseline")
    if path is None or any(fault.severity is None for fault in bad_workload(subject)):
        return
    from specrecipe.base.baselines import outdated_reading
    from specrecipe.plan.smoke import saved_baseline, smoke_settings

    if in_pod_only(path):
        yield _left_to_the_pod(route, path)
        return
    try:
        baseline = saved_baseline(subject.plan)
    except InputError as error:
        yield Fault(route, error.message, error.remedy)
        return
    if baseline and (warning := outdated_reading(baseline, smoke_settings(subject.plan).load)):
        yield Fault(route, warning.message, warning.remedy, "warning")


def _left_to_the_pod(route: tuple[str, ...], path: str) -> Fault:
    return Fault(
        route,
        f"Not checked: {path} is not on this machine, so lint assumes that it is a path in the pod.",
        severity="note",
    )
