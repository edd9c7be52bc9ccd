"""Which hub checkpoints one run of lint can read, and how many target and drafter pairs it could not check."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lock import lock_for
from specrecipe.lint.rule import Fault
from specrecipe.plan import Plan, build_plan
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.source import Route

if TYPE_CHECKING:
    from specrecipe.facts.checkpoints.locking import Wanted


class Sight:
    """With `online`, checkpoints that are not in a lock file are read from the hub, once for each run.

    With `locked`, each such checkpoint is an error.
    """

    def __init__(self, *, online: bool = False, locked: bool = False) -> None:
        self.online, self.locked = online, locked
        self.unchecked_pairings = 0
        self.hidden_models = 0  # servers and unreadable scripts whose target or drafter lint cannot determine
        self._fetched: dict[str, Checkpoint] = {}
        self._refusals: dict[str, Fault] = {}

    def plan_of(self, loaded: LoadedRecipe) -> Plan:
        """Raises NoVerdictError if the hub cannot be reached."""
        if self.online:
            for _, wanted in _unlocked(loaded):
                self._read(wanted)
        plan = build_plan(loaded, fetched=self._fetched)
        self.unchecked_pairings += _pairing_is_unknown(plan)
        return plan

    def faults(self, loaded: LoadedRecipe) -> Iterator[tuple[str, Fault]]:
        """The faults of unlocked and unreadable checkpoints, each with the name of its rule."""
        for route, wanted in _unlocked(loaded) if self.online or self.locked else ():
            if self.locked:
                remedy = "Run `specrecipe lock`, and commit the lock."
                yield "unlocked-checkpoint", Fault(route, f"{wanted.key} is not locked.", remedy)
            if refusal := self._refusals.get(wanted.key):
                yield "unreadable-checkpoint", refusal._replace(route=route)

    def _read(self, wanted: "Wanted") -> None:
        from specrecipe.facts.checkpoints.hub import HubRefusalError, NotOnHubError, fetch

        if wanted.key in self._fetched or wanted.key in self._refusals:
            return
        try:
            self._fetched[wanted.key] = fetch(*wanted)
        except NoVerdictError:
            raise
        except HubRefusalError as error:
            raise NoVerdictError(error.message, error.remedy) from error
        except SpecrecipeError as error:
            is_absent = isinstance(error, NotOnHubError)
            self._refusals[wanted.key] = Fault((), error.message, error.remedy, None if is_absent else "warning")


def _unlocked(loaded: LoadedRecipe) -> list[tuple[Route, "Wanted"]]:
    from specrecipe.facts.checkpoints.locking import hub_checkpoints

    lock = lock_for(loaded.folder)
    return [(route, wanted) for route, wanted in hub_checkpoints(loaded).items() if wanted.key not in lock]


def _pairing_is_unknown(plan: Plan) -> bool:
    speculator = plan.speculator
    has_drafter = speculator.method.loads_weights and bool(speculator.drafter or speculator.method.built_in)
    return has_drafter and None in (plan.target.facts, plan.drafting_checkpoint)
