"""How many launches a run may take, and the words that tell the user."""

import threading

from specrecipe.lint.formats import counted
from specrecipe.report.names import spans
from specrecipe.tune.lanes import Entrant, Lane
from specrecipe.tune.search import Strategy
from specrecipe.tune.sweep import is_schedule


class Expectation:
    def __init__(self, lanes: list[Lane], strategy: Strategy, side_by_side: int) -> None:
        self._strategy = strategy
        entrants = [entrant for lane in lanes for entrant in lane.entrants]
        baselines = sum(lane.baseline is None for lane in lanes)
        self._most = baselines + sum(map(self._launches_left, entrants))
        self._launched, self._lock = 0, threading.Lock()
        saved = len(lanes) - baselines + sum(len(lane.repeats) for lane in lanes)
        saved += sum(len(entrant.trials) + bool(entrant.race and entrant.race.finished) for entrant in entrants)
        together = f", {side_by_side} at a time" if side_by_side > 1 else ""
        self.lines = [
            *([f"Resuming: {counted(saved, 'saved trial')} will not be repeated."] if saved else []),
            f"Expect at most {self._most} {'launch' if self._most == 1 else 'launches'}{together}:",
            *([f"  {baselines} without speculation"] if baselines else []),
            *(line for entrant in entrants for line in self._lines_for(entrant)),
            *(["A gain that drift could explain adds one launch, and so may a failed switch."] if self._most else []),
        ]

    def heading(self, title: str, *, is_extra: bool = False) -> str:
        """Of the launch that begins now."""
        with self._lock:
            self._launched += 1
            self._most = max(self._most + is_extra, self._launched)
            return f"Launch {self._launched} of at most {self._most}: {title}."

    def _launches_left(self, entrant: Entrant) -> int:
        contender, race, strategy = entrant.contender, entrant.race, self._strategy
        if contender.adapts:
            return int(not entrant.trials)
        if survey := entrant.sweep and entrant.sweep.sound_survey:
            return int(strategy.confirm and survey.best not in entrant.trials)
        if race and (race.finished or race.failure):
            strategy = strategy.after_switching()
        done = sum(not (strategy.grid and is_schedule(lengths)) for lengths in entrant.trials)
        return max(strategy.budget(len(contender.lengths), contender.may_schedule) - done, 0)

    def _lines_for(self, entrant: Entrant) -> list[str]:
        contender, race, left = entrant.contender, entrant.race, self._launches_left(entrant)
        among = f"among lengths {spans(contender.lengths)}" + (" and a schedule" if contender.may_schedule else "")
        lines = [f"  up to {left} for {contender.name}, {among}"]
        if entrant.switches and not (race and (race.finished or race.failure)):
            what = "the rest of its timings" if race else "every length"
            then = ", and one more confirms the winner" if self._strategy.confirm else ""
            lines.append(f"    One launch measures {what}{then}. The others are needed only if that fails.")
        elif left and len(contender.lengths) > 1 and (reason := self._why_not_switched(entrant)):
            lines.append(f"    Each length needs a launch of its own, because {reason}.")
        return lines

    def _why_not_switched(self, entrant: Entrant) -> str | None:
        """Nothing where the user asked for that, or where switching was tried."""
        strategy = self._strategy
        if not strategy.switch or strategy.grid or entrant.race or entrant.contender.adapts:
            return None
        if not strategy.switches:
            return "tune.max_launches leaves no room to switch and then confirm"
        return entrant.contender.why_not_switched or "its saved trials were measured that way"
