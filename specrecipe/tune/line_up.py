"""The plan that a run measures, and the contenders that it tries."""

from dataclasses import dataclass

from specrecipe.plan import Plan
from specrecipe.plan.smoke import baseline_plan
from specrecipe.recipe.sections.vllm import json_word
from specrecipe.tune.contenders import Contender, contenders_of
from specrecipe.tune.graph_limits import Flags, lifted_limit, with_flags
from specrecipe.tune.store import Store


@dataclass(frozen=True)
class LineUp:
    plan: Plan
    contenders: list[Contender]
    flags: Flags
    """The flags that every launch adds to the recipe. The recommendation includes them too."""
    note: str = ""


def line_up(plan: Plan, store: Store | None) -> LineUp:
    """`store` holds the trials to resume. The graph limit is not raised if that would discard them."""
    contenders = contenders_of(plan)
    longest = [each.plan(each.lengths[-1:]) for each in contenders if each.lengths]
    flags = lifted_limit(longest, max(contenders[0].batch_sizes))
    if not flags:
        return LineUp(plan, contenders, {})
    lifted, problem = with_flags(plan, flags), "The longer lengths would run without a GPU graph at the highest load"
    if store and store.load(baseline_plan(plan)) and not store.load(baseline_plan(lifted)):
        note = f"{problem}, as in the saved trials. To lift that limit and measure again, run with --fresh."
        return LineUp(plan, contenders, {}, note)
    words = " ".join(f"--{name} {json_word(value)}" for name, value in flags.items())
    return LineUp(lifted, contenders_of(lifted), flags, f"{problem}, so every launch and the winner get {words}.")
