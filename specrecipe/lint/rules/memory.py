"""Whether the weights and one full-length request fit."""

from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject
from specrecipe.plan.context import SEQUENCES
from specrecipe.plan.memory import MemoryNeed, Serving, estimate, gibibytes, serving_of, smallest_layout
from specrecipe.recipe.sections.hardware import Hardware
from specrecipe.recipe.source import Route

_SOURCE = "vLLM v1/core/kv_cache_planning.py, _check_enough_kv_cache_memory"
_SHORTEST_USEFUL_CONTEXT = 2048


@rule("memory-fit", "error", "The weights and one full-length request must fit on each GPU.", source=_SOURCE)
def memory_fit(subject: Subject) -> Iterator[Fault]:
    """vLLM finds this out only after it has downloaded and loaded the weights. A model with linear-attention layers
    also needs one cache block for each of the `max-num-seqs` requests. That is 1,024 blocks unless the recipe lowers
    it.

    Lint's figures are lower bounds, so it reports an error only if even those do not fit. It reports a warning if they
    leave less than a tenth of the memory for activations and graphs, or if they depend on something that lint cannot
    see. `specrecipe memory` shows the full breakdown.
    """
    serving = serving_of(subject.plan) if subject.target else None
    if serving is None:
        return
    need = estimate(serving)
    if need.overflows_cache_budget:
        yield _over_budget(need, subject.flag_route("kv-cache-memory-bytes"))
    if not need.fits:
        yield _over_capacity(need, subject.hardware)
    elif need.usable and (uncounted := need.uncounted_of_target):
        reasons = "; ".join(f"{part.name} ({part.basis})" for part in uncounted)
        yield Fault(("target", "model"), f"Memory was not checked in full. Left out: {reasons}.", severity="note")


def _over_budget(need: MemoryNeed, route: Route) -> Fault:
    serving = need.serving
    what, setting = f"One request of {serving.context or 1:,} tokens", "target.max_model_len"
    if need.blocks_outgrow_a_request:
        what, setting = f"A block for each of {serving.blocks_at_start:,} requests", f"--{SEQUENCES}"
    message = (
        f"{what} needs at least {gibibytes(need.least_cache)} of cache, "
        f"and kv-cache-memory-bytes gives {gibibytes(serving.cache_budget or 0)}."
    )
    return Fault(route, message, f"Raise it, remove it so that vLLM sizes the cache, or lower {setting}.")


def _over_capacity(need: MemoryNeed, hardware: Hardware) -> Fault:
    serving = need.serving
    message = (
        f"Each {hardware.gpu} needs at least {gibibytes(need.needed)} ({need.breakdown()}), "
        f"and vLLM may use {gibibytes(need.usable or 0)}."
    )
    if serving.unmodelled:
        message += f" This estimate ignores {', '.join(serving.unmodelled)}."
    elif need.needed <= (need.usable or 0):
        message += " That leaves little for activations and graphs."
    elif not need.cannot_fit:
        message += " That assumes 16-bit weights, which lint could not confirm."
    route = ("hardware", "tensor_parallel" if "tensor_parallel" in hardware.model_fields_set else "gpu")
    return Fault(route, message, _remedy(serving), "error" if need.cannot_fit else "warning")


def _remedy(serving: Serving) -> str:
    layout = smallest_layout(serving)
    ways = [f"The smallest layout that fits is {layout}." if layout else "No layout of up to 8 nodes fits."]
    if context := _longest_context(serving):
        ways.append(f"The current layout fits with target.max_model_len: {context}.")
    if sequences := _most_sequences(serving):
        ways.append(f"The current layout fits with --{SEQUENCES} {sequences}.")
    if serving.utilization < 1 and estimate(serving._replace(utilization=1)).fits:
        ways.append("It would also fit with a higher gpu-memory-utilization.")
    return " ".join(ways)


def _most_sequences(serving: Serving) -> int | None:
    """The largest max-num-seqs that fits, as a power of two."""
    counts = (1 << power for power in reversed(range(serving.blocks_at_start.bit_length())))
    return next((count for count in counts if estimate(serving._replace(blocks_at_start=count)).fits), None)


def _longest_context(serving: Serving) -> int | None:
    """The longest context that fits, as a power of two."""
    context = 1 << (serving.context or 1).bit_length() >> 1
    while context >= _SHORTEST_USEFUL_CONTEXT:
        if estimate(serving._replace(context=context)).fits:
            return context
        context //= 2
    return None
