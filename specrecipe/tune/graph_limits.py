"""Set the sizes of the GPU graphs that vLLM captures, so that they favour no proposal length."""

from typing import Any

from specrecipe.lint import graphs as keys
from specrecipe.lint.graphs import CONFIG, Graphs, size_to_hold
from specrecipe.lint.subject import Subject
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.context import SEQUENCES

Flags = dict[str, Any]
"""Entries of vllm.args, to merge over the recipe's own."""

_LISTS_AND_CAPS = (keys.SHARED_SIZES, keys.DECODE_SIZES, keys.DECODE_TOKENS)


def with_flags(plan: Plan, flags: Flags) -> Plan:
    return build_plan(plan.loaded.changed({"vllm": {"args": flags}}), plan.workdir) if flags else plan


def lifted_limit(longest: list[Plan], batch: int) -> Flags:
    """Return the flags that give a batch of this size a graph in each plan.

    The plans differ only in how they speculate. There are no flags if the graphs exist already, or if the recipe lists
    its own graph sizes or caps their tokens.
    """
    cut_off = [(plan, graphs) for plan in longest if (graphs := _graphs(plan)) and _leaves_out(graphs, batch)]
    if not cut_off:
        return {}
    plan, graphs = max(cut_off, key=lambda pair: pair[0].speculator.length)
    settings = graphs.settings
    if any(key in settings for key in _LISTS_AND_CAPS):
        return {}
    # Use the size that lint advises, so that the written recipe does not get lint's warning.
    requests = plan.args.count(SEQUENCES) or batch
    if settings.can_be_split and keys.SHARED_MOST not in settings:
        flags = _setting(plan, {keys.DECODE_MOST: requests} | graphs.model_defaults_to_keep)
    else:
        flags = _setting(plan, {keys.SHARED_MOST: size_to_hold(requests, plan.speculator.length + 1)})
    lifted = _graphs(with_flags(plan, flags))
    return flags if lifted and not _leaves_out(lifted, batch) else {}


def as_in_a_fixed_launch(plan: Plan, batch_sizes: tuple[int, ...]) -> Flags:
    """Return the flags that give a switching server about the same graphs as `plan`.

    Without them, its schedule would give it many more graphs, and larger ones.
    """
    graphs = _graphs(plan)
    if graphs is None or keys.DECODE_SIZES in graphs.settings or keys.DECODE_MOST in graphs.settings:
        return {}  # Sizes that count requests are the same at every length.
    settings = graphs.settings
    wanted: dict[str, Any] = {keys.DECODE_TOKENS: graphs.most_decode_tokens} | graphs.model_defaults_to_keep
    if not any(key in settings for key in keys.SHARED):
        usual = (size for size in (1, 2, 4, *range(8, max(batch_sizes), 8)) if size < max(batch_sizes))
        wanted[keys.DECODE_SIZES] = sorted({*usual, *batch_sizes})
    return _setting(plan, wanted)


def _graphs(plan: Plan) -> Graphs | None:
    graphs = Graphs(Subject(plan), plan.budget) if plan.gpu and plan.budget else None
    return graphs if graphs and not graphs.settings.switched_off else None


def _leaves_out(graphs: Graphs, batch: int) -> bool:
    missed = graphs.first_without()
    return missed is not None and missed.first <= batch


def _setting(plan: Plan, values: dict[str, Any]) -> Flags:
    """Set keys of --compilation-config in the form that the recipe uses.

    That matters because vLLM drops a plain value if a dotted one is also given.
    """
    given, written = plan.args.by_name, plan.recipe.vllm.args
    if own_flag := given.get(keys.SHARED_MOST.replace("_", "-")) if keys.SHARED_MOST in values else None:
        return {own_flag[-1].key: values[keys.SHARED_MOST]}
    if dotted := [argument for argument in given.get(CONFIG, ()) if argument.path]:
        spelt = {argument.path[0]: argument.key for argument in dotted}
        return {spelt.get(key, f"{CONFIG}.{key}"): value for key, value in values.items()}
    name = given[CONFIG][-1].key if CONFIG in given else CONFIG
    return {name: plan.args.mapping(CONFIG) | values if isinstance(written.get(name), str) else values}
