"""Whether one launch can measure all of a contender's lengths, and the plan of the server that does it."""

from specrecipe.base.methods import DRAFT_MODEL, EAGLE3, MTP
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.context import SEQUENCES, TOKENS
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.tune.graph_limits import Flags, as_in_a_fixed_launch
from specrecipe.verify.switching.scheduler import CHECKED_RELEASES, FACTORY

_SCHEDULER, _ADMITTED = "scheduler-cls", "max-num-active-seqs"


def why_not_switchable(plan: Plan) -> str | None:
    """Return the reason as a clause that follows "because", or None if the server can switch."""
    args, speculator = plan.args, plan.speculator
    what_drafts = f"the {speculator.method} method" if speculator.method.looks_up else "this kind of drafter"
    obstacles = {
        f"{what_drafts} is not known to do less work at a shorter length": not _drafts_one_by_one(plan),
        f"the switch is checked only on the official image of vLLM {', '.join(CHECKED_RELEASES)}": not (
            plan.runtime.is_certain and plan.runtime.version in CHECKED_RELEASES
        ),
        "adaptive verification chooses its own lengths": speculator.option_on(ADAPTIVE),
        "data-parallel engines could be at different lengths": plan.hardware.data_parallel > 1,
        f"the recipe sets --{_SCHEDULER} itself": _SCHEDULER in args,
        "--disable-log-stats hides the counters that confirm a switch": args.switch("disable-log-stats"),
        "specialized decode does not work with the switch": any(
            "specialized" in str(args.mapping(flag)) for flag in ("kernel-config", "additional-config")
        ),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _drafts_one_by_one(plan: Plan) -> bool:
    """Other drafters draft their whole proposal whatever the length, so a switched timing would be too slow."""
    method, head = plan.speculator.method, plan.drafting_checkpoint
    if method is MTP:
        return bool(head and (head.is_assistant or head.mtp_layers == 1))
    is_parallel = plan.speculator.option_on("parallel_drafting") or bool(head and head.drafter_format == "peagle")
    return method in (EAGLE3, DRAFT_MODEL) and not is_parallel


def switching_plan(longest: Plan, lengths: tuple[int, ...], batch_sizes: tuple[int, ...]) -> Plan:
    """Return the plan of the longest length, with the switching scheduler and a schedule that names each length.

    vLLM captures the graphs of a length up to the largest batch that the schedule gives it. So each shorter length gets
    a row of its own above the largest batch that can run. The switching scheduler never uses those rows.
    """
    sequences = longest.budget.sequences if longest.budget else longest.args.count(SEQUENCES) or max(batch_sizes)
    first, *others = sorted(lengths, reverse=True)
    flags: Flags = {_SCHEDULER: FACTORY} | as_in_a_fixed_launch(longest, batch_sizes)
    foot = sequences - len(others)
    if foot < max(batch_sizes):
        foot = sequences
        flags |= _with_room(longest, sequences, len(others)) if longest.gpu else {}
    rows = [[1, foot, first], *([foot + step, foot + step, length] for step, length in enumerate(others, start=1))]
    return build_plan(longest.loaded.changed({"speculation": {"schedule": rows}, "vllm": {"args": flags}}))


def _with_room(plan: Plan, sequences: int, more: int) -> Flags:
    """Raise max-num-seqs to make room for the extra rows, without admitting more requests than before."""

    def spelt(flag: str) -> str:
        return plan.args.by_name[flag][-1].key if flag in plan.args.by_name else flag

    tokens = {spelt(TOKENS): plan.budget.tokens} if plan.budget else {}
    return {spelt(SEQUENCES): sequences + more, spelt(_ADMITTED): plan.args.count(_ADMITTED) or sequences, **tokens}
