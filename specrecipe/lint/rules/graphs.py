"""Whether the batches that a server will decode have captured graphs."""

from collections.abc import Iterator

from specrecipe.base.methods import NONE
from specrecipe.lint import graphs as keys
from specrecipe.lint.graphs import CONFIG, Graphs, GraphSettings, size_to_hold
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import LENGTH, Subject
from specrecipe.plan.context import SEQUENCES, Budget

SIZING = "_set_cudagraph_sizes in vllm/config/vllm.py"
# If several of these are set, the first one is reported as the limit on a decoding batch.
LIMITS = (*keys.SHARED, keys.DECODE_TOKENS, keys.DECODE_SIZES, keys.DECODE_MOST, keys.MIXED_SIZES, keys.MIXED_MOST)


@rule("graph-sizes", "error", "vLLM refuses these graph sizes.", source=SIZING, by_release=True)
def graph_sizes(subject: Subject) -> Iterator[Fault]:
    """A list of graph sizes must agree with the maximum that is set for it. The two older settings,
    `cudagraph_capture_sizes` and `max_cudagraph_capture_size`, size all graphs at once. They cannot be mixed with the
    keys that size prefill and decode graphs separately.
    """
    budget, settings = subject.plan.budget, GraphSettings(subject)
    if budget is None or not subject.gpu or settings.switched_off:
        return
    for key, message, remedy in _refusals(settings, budget):
        yield Fault(settings.route(key), f"{settings.name(key)} {message}.", remedy)
    shared, split = ([key for key in group if key in settings] for group in (keys.SHARED, keys.SPLIT))
    if shared and split and settings.can_be_split:
        yield Fault(
            settings.route(shared[0]),
            f"{settings.name(shared[0])} cannot be used with {split[0]}, unless both give the same sizes.",
            f"Remove it, and size prefill graphs with {keys.MIXED_MOST}.",
            "warning" if Graphs(subject, budget).may_match_shared_table() else None,
        )
    if subject.plan.speculator.verifies_adaptively and not Graphs(subject, budget).decode_requests:
        for key in [key for key in (keys.DECODE_SIZES, keys.DECODE_MOST, *keys.SHARED) if key in settings][:1]:
            message = f"{settings.name(key)} leaves no decode graph, and adaptive verification needs one."
            yield Fault(settings.route(key), message, "Raise it, or remove it.")


def _refusals(settings: GraphSettings, budget: Budget) -> Iterator[tuple[str, str, str]]:
    sizes, most = settings.sizes(keys.SHARED_SIZES, budget.tokens), settings.most(keys.SHARED_MOST)
    if settings.is_empty(keys.SHARED_SIZES):
        yield keys.SHARED_SIZES, "is empty", "Remove it. To turn graphs off, use --enforce-eager."
    elif most is not None and most < 1:
        yield keys.SHARED_MOST, "must be at least 1", "Remove it. To turn graphs off, use --enforce-eager."
    elif sizes is not None and most not in (None, largest := max(sizes, default=0)):
        yield keys.SHARED_MOST, f"is {most}, but the largest listed size that fits in a step is {largest}", "Remove it."
    for sizes_key, most_key, limit in (
        (keys.MIXED_SIZES, keys.MIXED_MOST, budget.tokens),
        (keys.DECODE_SIZES, keys.DECODE_MOST, budget.sequences),
    ):
        most, largest = settings.most(most_key), max(settings.sizes(sizes_key, limit) or [0])
        if most is not None and 0 <= most < largest:
            yield most_key, f"is {most}, but {sizes_key} includes {largest}", "Remove it."


@rule(
    "batch-without-graph",
    "warning",
    "Some batches are too large for every captured graph.",
    source=f"{SIZING}; vllm/v1/worker/gpu/cudagraph_utils.py",
)
def batch_without_graph(subject: Subject) -> Iterator[Fault]:
    """A step without a graph launches each kernel from Python, and nothing in the log says so. The graph limit counts
    tokens, including drafts. ROCm's default of 512 holds 64 requests at a proposal length of 7, and 32 requests at a
    length of 15.

    This is a warning if the configured load reaches the limit. That load is `max-num-seqs`, the smoke test's
    concurrency or the autoscaler's target. Otherwise it is a note, which appears only with speculation on.
    """
    budget = subject.plan.budget
    if budget is None or not subject.gpu:
        return
    graphs = Graphs(subject, budget)
    settings, missed = graphs.settings, graphs.first_without()
    if missed is None or missed.first > (subject.args.count("max-num-active-seqs") or missed.first):
        return
    if off := settings.switched_off:
        yield Fault(off[0], f"With {off[1]}, no batch has a graph.", "Remove it, unless this model needs it.")
        return
    load, declared_by = _declared_load(subject)
    is_reached = missed.first <= load
    if not is_reached and subject.method is NONE:
        return
    key = next((key for key in LIMITS if key in settings), None)
    limit = settings.name(key) if key else f"the default limit of {graphs.default_tokens:,} tokens"
    each = f", at {missed.tokens} tokens each," if missed.tokens > 1 else ""
    message = (
        f"Batches of {missed.first} or more requests{each} exceed {limit} and run slower, without a captured GPU graph"
    )
    route = subject.flag_route(SEQUENCES) if SEQUENCES in subject.args else LENGTH
    yield Fault(
        settings.route(key) if key else route,
        f"{message}; {declared_by} is {load}." if is_reached else f"{message}.",
        _remedy(graphs, min(load, budget.sequences) if is_reached else None, missed.first - 1),
        None if is_reached else "note",
    )


def _declared_load(subject: Subject) -> tuple[int, str]:
    """The largest batch size that the recipe expects of one engine, and the setting that says so."""
    autoscale, engines = subject.plan.kubernetes.keda, subject.hardware.data_parallel
    shared_out = " for each engine" if engines > 1 else ""
    loads = {
        f"--{SEQUENCES}": subject.args.count(SEQUENCES) or 0,
        f"the smoke test's concurrency{shared_out}": -(-max(subject.plan.smoke.concurrency) // engines),
        f"the autoscaler's target{shared_out}": -(-((autoscale and autoscale.requests_per_replica) or 0) // engines),
    }
    name = f"--{SEQUENCES}" if loads[f"--{SEQUENCES}"] else max(loads, key=loads.__getitem__)
    return loads[name], name


def _remedy(graphs: Graphs, load: int | None, largest: int) -> str:
    settings = graphs.settings
    lower = f"--{SEQUENCES} to {largest}"
    if load is None:
        return (
            f"Nothing is needed if a server has at most {largest} requests at once. Otherwise set --{SEQUENCES} to "
            "your largest batch, and lint will say how to raise the graph limit."
        )
    tokens = max(size_to_hold(min(tier.last, load), tier.tokens) for tier in graphs.tiers if tier.first <= load)
    written = [key for key in LIMITS if key in settings]
    if written == [keys.SHARED_MOST]:
        raised = f"{settings.name(keys.SHARED_MOST)} to {tokens}"
    elif settings.can_be_split and settings.mode in ("FULL_AND_PIECEWISE", "FULL_DECODE_ONLY"):
        raised = f"{keys.DECODE_MOST} in --{CONFIG} to {load}"
    else:
        raised = f"--max-cudagraph-capture-size to {tokens}"
    if any(not raised.startswith(settings.name(key)) for key in written):
        raised += " in place of the other graph limits"
    return f"Set {raised}, or {lower}." if largest else f"Set {raised}."
