"""Put the winner and its floors into the recipe's own file, or into its entry in a site file."""

from collections.abc import Iterator
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.limits import LIMITS
from specrecipe.base.methods import NONE
from specrecipe.base.result import Result
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.recipe import Recipe
from specrecipe.recipe.edit import described
from specrecipe.recipe.leaves import Keys
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.report.names import drafter_name
from specrecipe.report.tuning_run import TuningRun
from specrecipe.tune.contenders import Contender
from specrecipe.tune.graph_limits import Flags
from specrecipe.tune.sweep import Lengths
from specrecipe.verify.floors import floors_from
from specrecipe.verify.recipe_update import Destination


def winning_setting(run: TuningRun, contenders: list[Contender]) -> tuple[Contender, Lengths] | None:
    if (index := run.recommendation.winner.trial) is None:
        return None
    trial = run.trials[index]
    contender = next(each for each in contenders if each.name == trial.candidate)
    return contender, tuple(level.proposal_length for level in trial.result.levels)


def write_winner(destination: Destination, winner: Speculation | None, run: TuningRun) -> list[str]:
    """Write the winner, and return lines that tell the user what was written."""
    old, result = destination.load().recipe, run.result_of(run.recommendation.winner)
    declared = [key for key, limit in old.smoke.expect if limit is not None]
    changes = _speculation_changes(old, winner) | (_flag_changes(old, run.vllm_args) if winner else {})
    if winner and destination.site_file:  # the site's floors are for this length, whatever the recipe says later
        changes["speculation", "proposal_length"] = winner.proposal_length
    # An acceptance floor belongs to one setting, but a required speed still applies when the setting changes.
    is_same = winner == old.speculation if winner else not old.speculation.enabled
    kept = {key for key, *_ in _misses(old, result) if is_same or LIMITS[key].depends_on_load}
    floors = {} if run.is_unconfirmed else floors_from(result, declared)
    changes |= {route: floor for route, floor in floors.items() if route[-1] not in kept}
    try:
        cautions = destination.write(changes)
    except SpecrecipeError as error:
        if run.is_unconfirmed and declared:
            remedy = "If a floor of the old setting is the cause, run again without --no-confirm to set new floors."
            raise SpecrecipeError(error.message, remedy) from None
        raise
    if run.is_unconfirmed:
        cautions.append("No floors were set, because the winner had no launch of its own. Use smoke --write-floors.")
    lines = described({route: value for route, value in changes.items() if value is not None})
    return [
        f"Wrote to {destination.path}:",
        *lines,
        *cautions,
        *_cautions(old, destination.load().recipe, winner, result),
    ]


def _speculation_changes(old: Recipe, winner: Speculation | None) -> dict[Keys, Any]:
    """Turning speculation off changes only the method, so the other keys remain for turning it on again."""
    if winner is None:
        return {("speculation", "method"): NONE.name}
    schedule = winner.schedule and [list(row) for row in winner.schedule]
    wanted = dict(winner) | {"schedule": schedule, "options": winner.options or None}
    if _drafter(winner) == _drafter(old.speculation):
        wanted = {key: value for key, value in wanted.items() if getattr(winner, key) != getattr(old.speculation, key)}
    return {("speculation", key): value for key, value in wanted.items()}


def _flag_changes(old: Recipe, flags: Flags) -> dict[Keys, Any]:
    """Change single keys of a mapping, so that its other keys stay where they are written."""
    changes: dict[Keys, Any] = {}
    for name, value in flags.items():
        if isinstance(value, dict) and isinstance(old.vllm.args.get(name), dict):
            changes |= {("vllm", "args", name, key): item for key, item in value.items()}
        else:
            changes["vllm", "args", name] = value
    return changes


def _cautions(old: Recipe, new: Recipe, winner: Speculation | None, result: Result) -> Iterator[str]:
    if new.speculation != winner if winner else new.speculation.enabled:
        yield "A site file sets speculation too, and so overrides the winner."
    elif winner and old.speculation.enabled and _drafter(winner) != _drafter(old.speculation):
        name = drafter_name(*_drafter(old.speculation))
        yield f"That replaces {name}. To try it on the next run too, list it under tune.candidates."
    elif winner and winner.options.get(ADAPTIVE) and not old.speculation.options.get(ADAPTIVE):
        yield "That turns adaptive verification on. To try it off next time, list the drafter under tune.candidates."
    for key, concurrency, value in _misses(new, result):
        yield f"The winner misses smoke.expect.{key} at concurrency {concurrency}: {value:.4g}."


def _misses(recipe: Recipe, result: Result) -> Iterator[tuple[str, int, float]]:
    for key, limits in recipe.smoke.limits().items():
        for level in result.levels:
            figure, bound = level.figure_for(LIMITS[key]), limits.get(level.concurrency)
            if figure and bound and not LIMITS[key].is_met(figure.value, bound):
                yield key, level.concurrency, figure.value


def _drafter(speculation: Speculation) -> tuple[str, str | None]:
    return speculation.method, speculation.drafter
