"""Rules about draft verification: whether it changes the target's output, and how many drafts are verified."""

from collections.abc import Iterator
from itertools import pairwise

from specrecipe.base.methods import (
    DSPARK,
    SUFFIX,
)
from specrecipe.facts.features import Feature
from specrecipe.lint.backends import backends_of
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import other_releases
from specrecipe.lint.subject import LENGTH, Subject
from specrecipe.plan.full_graphs import against_full_graphs
from specrecipe.plan.speculator import ADAPTIVE

SAMPLER = "rejection_sample_method"
SCHEDULE = ("speculation", "schedule")
SCHEDULE_KEY = "num_speculative_tokens_per_batch_size"
SCHEDULE_SOURCE = "vllm/v1/spec_decode/dynamic/utils.py"
WITH_V32_INDEXER = ("DeepseekV32ForCausalLM", "GlmMoeDsaForCausalLM")


@rule(
    "faked-acceptance",
    "error",
    "Drafts are accepted at a preset rate, without verification.",
    source="vllm/config/speculative.py",
)
def faked_acceptance(subject: Subject) -> Iterator[Fault]:
    """Synthetic acceptance is meant for benchmarking kernels. The server answers with tokens that the target never
    chose, and reports the acceptance rate that it was given, so every smoke test and alert would pass. Published
    benchmark commands often include it.
    """
    if subject.options.get(SAMPLER) == "synthetic":
        yield Fault(
            subject.option_route(SAMPLER),
            "Synthetic acceptance fakes both the text and the acceptance metrics.",
            f"Remove {SAMPLER} and the synthetic_ options.",
        )


@rule(
    "lossy-acceptance",
    "error",
    "Drafts that the target would reject are accepted.",
    source="vllm/config/speculative.py",
)
def lossy_acceptance(subject: Subject) -> Iterator[Fault]:
    """FLy trades quality for speed, so the output differs from what the target would produce alone. To opt in, suppress
    this rule with a comment that says how the quality was checked.
    """
    if subject.options.get(SAMPLER) == "fly":
        yield Fault(
            subject.option_route(SAMPLER),
            "FLy verification is lossy: it changes what the model says.",
            "Remove it, or opt in with '# specrecipe: ignore[lossy-acceptance] REASON'.",
        )


@rule(
    "invalid-acceptance",
    "error",
    "vLLM refuses these settings of synthetic or FLy acceptance.",
    source="vllm/config/speculative.py",
    by_release=True,
)
def invalid_acceptance(subject: Subject) -> Iterator[Fault]:
    """The settings of synthetic and FLy acceptance depend on the proposal length, so a recipe that uses either can
    break when the length changes.
    """
    sampler, length = subject.options.get(SAMPLER), subject.length
    if sampler == "fly" and length < 2:
        yield Fault(LENGTH, "FLy needs a proposal of at least 2 tokens.", "Raise proposal_length.")
    if sampler == "synthetic" and not _fits_length(subject):
        yield Fault(
            subject.option_route(SAMPLER),
            f"The synthetic acceptance settings do not fit a proposal length of {length}.",
            f"Give either {length} synthetic_acceptance_rates between 0 and 1 in descending order, or a "
            f"synthetic_acceptance_length from 1 to {length + 1}.",
        )


def _fits_length(subject: Subject) -> bool:
    rates, mean = (subject.options.get(f"synthetic_acceptance_{kind}") for kind in ("rates", "length"))
    try:
        if rates is None:
            return 1 <= float(mean or 0) <= subject.length + 1
        steps = pairwise([1, *map(float, rates), 0])
        return mean is None and len(rates) == subject.length and all(high >= low for high, low in steps)
    except (TypeError, ValueError):
        return False


@rule(
    "adaptive-verification",
    "error",
    "Adaptive verification cannot run in this set-up.",
    source="_validate_adaptive_verification in vllm/config/vllm.py",
    by_release=True,
)
def adaptive_verification(subject: Subject) -> Iterator[Fault]:
    """Adaptive verification replays full graphs of varying length. That rules out eager mode, LoRA, pipeline
    parallelism and some attention backends. vLLM reports an unsuitable backend only after the weights have loaded.
    """
    if subject.plan.speculator.verifies_adaptively:
        for obstacle in _adaptive_obstacles(subject):
            message = f"Adaptive verification cannot run with {obstacle}."
            yield Fault(subject.option_route(ADAPTIVE), message, "Change that, or turn adaptive verification off.")


def _adaptive_obstacles(subject: Subject) -> Iterator[str]:
    args = subject.args
    if args.switch("enable-lora"):
        yield "--enable-lora"
    if subject.hardware.pipeline_parallel > 1:
        yield "pipeline parallelism"
    if setting := against_full_graphs(args):
        yield setting
    if subject.gpu and subject.target and subject.target.architecture in WITH_V32_INDEXER:
        yield f"the sparse indexer of {subject.target.architecture} on ROCm"
    if not subject.has(Feature.ADAPTIVE_FOR_ANY_METHOD) and subject.method is not DSPARK:
        yield f"{subject.method} before vLLM 0.30.0"
    if subject.option_on("use_local_argmax_reduction") and subject.method not in (DSPARK, SUFFIX):
        yield "use_local_argmax_reduction"
    backends = backends_of(subject)
    for backend in {backends.pinned(backends.target), *(one for _, one in backends.chosen(backends.target))}:
        if backend and backend.adaptive_verification is False:
            yield f"the {backend.name} backend"


@rule("invalid-schedule", "error", "vLLM refuses the schedule.", source=SCHEDULE_SOURCE, by_release=True)
def invalid_schedule(subject: Subject) -> Iterator[Fault]:
    """The schedule's ranges must start at a batch size of 1 and must not overlap. vLLM checks this only when the
    scheduler starts, after the weights have loaded.
    """
    schedule = subject.recipe.speculation.schedule
    if schedule is None:
        return
    if SCHEDULE_KEY not in subject.release.speculative_keys:
        remedy = other_releases(SCHEDULE_KEY, subject.release, lambda other: other.speculative_keys)
        yield Fault(SCHEDULE, f"{subject.vllm} does not support a schedule by batch size.", remedy)
        return
    if min((row.first for row in schedule), default=0) != 1:
        yield Fault(
            SCHEDULE, "The schedule does not start at a batch size of 1.", "Start it with a row [1, TO, LENGTH]."
        )
    covered = 0
    for index, row in sorted(enumerate(schedule), key=lambda item: item[1]):
        if row.first > row.last:
            message = f"The range from {row.first} to {row.last} runs backwards."
            yield Fault((*SCHEDULE, index), message, "Write each row as [from, to, length].")
        elif 0 < row.first <= covered:
            message = f"Batch size {row.first} is in two ranges."
            yield Fault((*SCHEDULE, index), message, f"Ranges include both ends: start this one at {covered + 1}.")
        covered = max(covered, row.last)


@rule("ignored-schedule", "warning", "vLLM will not follow the schedule as it is written.", source=SCHEDULE_SOURCE)
def ignored_schedule(subject: Subject) -> Iterator[Fault]:
    """vLLM silently reduces any length in the schedule that is above `proposal_length`. With data parallelism on a
    mixture-of-experts model, it drops the whole schedule, because ranks that chose different lengths would deadlock.
    From 0.26 to 0.34 it drops the schedule for dense models too. Before 0.26, nothing prevents the deadlock.
    """
    schedule = subject.plan.speculator.schedule
    if schedule and subject.hardware.data_parallel > 1 and (message := _schedule_across_ranks(subject)):
        yield Fault(SCHEDULE, message, "Remove it, or use kubernetes.replicas in place of data_parallel.")
    for index, row in enumerate(schedule):
        if row.length > subject.length:
            message = f"vLLM reduces this row's length of {row.length} to the proposal length, {subject.length}."
            yield Fault(
                (*SCHEDULE, index), message, f"Set proposal_length to {row.length}, or lower the length in this row."
            )


def _schedule_across_ranks(subject: Subject) -> str | None:
    drops = subject.has(Feature.DROPS_SCHEDULE_FOR_RANKS)
    if drops and not subject.has(Feature.KEEPS_DENSE_SCHEDULE):
        return f"{subject.vllm} drops the schedule with data parallelism."
    if not (subject.target and subject.target.experts):
        return None
    if drops:
        return "vLLM drops the schedule for a mixture of experts with data parallelism."
    return f"In {subject.vllm}, data-parallel ranks can choose different lengths from the schedule and deadlock."
