"""How many launches a run may take, and the messages that tell the user."""

import threading

from specrecipe.lint.formats import counted
from specrecipe.report.names import spans
from specrecipe.tune.lanes import Entrant, Lane
from specrecipe.tune.search import Strategy
from specrecipe.tune.sweep import is_schedule

_EXTRA_LAUNCHES = (
    "One more launch is needed if a change in the machine's speed (drift) could explain the gain. "
    "One more may be needed if switching lengths fails."
)


class Expectation:
    """`lines` announces the run, and `heading` announces each launch."""

    def __init__(self, lanes: list[Lane], strategy: Strategy, side_by_side: int) -> None:
        self._strategy = strategy
        entrants = [entrant for lane in lanes for entrant in lane.entrants]
        baselines_left = sum(lane.baseline is None for lane in lanes)
        self._most = baselines_left + sum(map(self._launches_left, entrants))
        self._launched, self._lock = 0, threading.Lock()

        self.lines = []
        if saved := sum(map(_saved_launches, lanes)):
            self.lines.append(f"Resuming: {counted(saved, 'saved trial')} will not be repeated.")
        together = f", {side_by_side} at a time" if side_by_side > 1 else ""
        self.lines.append(f"Expect at most {self._most} {'launch' if self._most == 1 else 'launches'}{together}:")
        if baselines_left:
            self.lines.append(f"  {baselines_left} without speculation")
        for entrant in entrants:
            self.lines += self._lines_for(entrant)
        if self._most:
            self.lines.append(_EXTRA_LAUNCHES)

    def heading(self, title: str, *, is_extra: bool = False) -> str:
        """Count the launch that is starting, and return its heading."""
        with self._lock:
            self._launched += 1
            self._most = max(self._most + is_extra, self._launched)
            return f"Launch {self._launched} of at most {self._most}: {title}."

    def _launches_left(self, entrant: Entrant) -> int:
        contender, strategy = entrant.contender, self._strategy
        if contender.adapts:
            return int(not entrant.trials)
        if survey := entrant.sweep and entrant.sweep.sound_survey:
            return int(strategy.confirm and survey.best not in entrant.trials)
        if _switching_is_over(entrant):
            strategy = strategy.after_switching()
        done = sum(not (strategy.grid and is_schedule(lengths)) for lengths in entrant.trials)
        return max(strategy.budget(len(contender.lengths), contender.may_schedule) - done, 0)

    def _lines_for(self, entrant: Entrant) -> list[str]:
        contender, race, left = entrant.contender, entrant.race, self._launches_left(entrant)
        among = f"among lengths {spans(contender.lengths)}" + (" and a schedule" if contender.may_schedule else "")
        lines = [f"  up to {left} for {contender.name}, {among}"]
        if entrant.switches and not _switching_is_over(entrant):
            what = "the rest of its timings" if race else "every length"
            then = ", and one more confirms the winner" if self._strategy.confirm else ""
            lines.append(f"    One launch measures {what}{then}. The others are needed only if that fails.")
        elif left and len(contender.lengths) > 1 and (reason := self._why_not_switched(entrant)):
            lines.append(f"    Each length needs a launch of its own, because {reason}.")
        return lines

    def _why_not_switched(self, entrant: Entrant) -> str | None:
        """Return why the server does not switch lengths, or None if the user chose that or switching was tried."""
        strategy = self._strategy
        if not strategy.switch or strategy.grid or entrant.race or entrant.contender.adapts:
            return None
        if not strategy.switches:
            return "tune.max_launches is too low for a switching launch and a launch that confirms its winner"
        return entrant.contender.why_not_switched or "its saved trials were measured that way"


def _switching_is_over(entrant: Entrant) -> bool:
    return bool(entrant.race and (entrant.race.finished or entrant.race.failure))


def _saved_launches(lane: Lane) -> int:
    baselines = (lane.baseline is not None) + len(lane.repeats)
    trials = sum(len(entrant.trials) for entrant in lane.entrants)
    switching = sum(bool(entrant.race and entrant.race.finished) for entrant in lane.entrants)
    return baselines + trials + switching
