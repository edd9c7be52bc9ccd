"""The prompts in the smoke Job's ConfigMap: the same ones that `specrecipe smoke` sends, as far as they fit."""

import json
import re
from itertools import accumulate
from typing import NamedTuple

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.limits import LIMITS
from specrecipe.base.secrets import prose_holds_secret
from specrecipe.base.settings import Settings
from specrecipe.base.workload import Prompt, Workload

ON_A_VOLUME = "put the file on a volume and give its absolute path in the pod"
_MOST_WITHHELD = 0.1


class Embedded(NamedTuple):
    text: str
    settings: Settings  # reduced to what these prompts can support
    notes: list[str]
    is_fair: bool


class PromptSample:
    def __init__(self, workload: Workload, settings: Settings) -> None:
        self._workload, self._settings, load = workload, settings, settings.load
        rounds = [load.requests_at(level) for level in load.concurrency]
        self._round = sum(rounds) if settings.remembers_answers else max(rounds)
        reachable = workload.prompts[: settings.max_rounds * self._round]
        self.withheld = {each.id: each.where for each in reachable if prompt_holds_secret(each)}
        self._lines = [prompt_line(prompt) for prompt in reachable if prompt.id not in self.withheld]
        self.size_of_a_round = sum(map(size_of, self._lines[: self._round]))

    def embedded(self, room: int) -> Embedded:
        settings, name = self._settings, self._settings.load.workload
        if not self._lines:
            message = f"The prompts of {name} seem to hold secrets, which a ConfigMap would show."
            raise SpecrecipeError(message, f"To keep them out, {ON_A_VOLUME}.")
        fitting = sum(size <= room for size in accumulate(map(size_of, self._lines)))
        if self.size_of_a_round > room:
            lines = _whichever_fit(self._lines, room)
            reason = f"a round of the prompts of {name} does not fit in its ConfigMap, and those that do are shorter"
        else:
            # Only whole rounds are kept, since part of a round would be whichever prompts happen to fit.
            rounds = settings.max_rounds if fitting == len(self._lines) else fitting // self._round
            lines, settings = self._lines[: rounds * self._round], settings.model_copy(update={"max_rounds": rounds})
            is_unlike = len(self.withheld) > _MOST_WITHHELD * len(self._lines)
            reason = f"it leaves out many prompts of {name}" if is_unlike else ""
        if not lines:
            raise SpecrecipeError(f"No prompt of {name} fits in the smoke Job's ConfigMap.", f"Instead, {ON_A_VOLUME}.")
        notes = self._notes(len(lines))
        if reason:
            settings = settings.without_limits(LIMITS, f"{reason}. To check it, {ON_A_VOLUME}")
            notes.append(f"The smoke Job's figures will differ from those of `specrecipe smoke`: {reason}.")
        elif settings.limits and settings.max_rounds < self._settings.max_rounds:
            notes.append(
                f"The smoke Job has prompts for {settings.max_rounds} of {self._settings.max_rounds} rounds, so a "
                "figure that is near its limit is more often undecided."
            )
        return Embedded("".join(lines), settings, notes, is_fair=not reason)

    def _notes(self, count: int) -> list[str]:
        name, total = self._settings.load.workload, len(self._workload.prompts)
        if name in BUILT_IN_WORKLOADS:
            return []
        which = f"all {count}" if count == total else f"a fixed sample of {count} of the {total}"
        embeds = f"The smoke Job's ConfigMap embeds {which} prompts of {name}, readable in the cluster."
        notes = [f"{embeds} To keep them out, {ON_A_VOLUME}."]
        if self.withheld:
            count, first = len(self.withheld), next(iter(self.withheld.values()))
            notes.append(f"The smoke Job leaves out the prompts that seem to hold a secret: {count}, such as {first}.")
        return [*self._workload.notes, *notes]


def size_of(text: str) -> int:
    """The size of the text as Go writes it in JSON, which also escapes <, > and &."""
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&"))


def _whichever_fit(lines: list[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        if size_of(line) <= room:
            kept.append(line)
            room -= size_of(line)
    return kept


def prompt_holds_secret(prompt: Prompt) -> bool:
    return prose_holds_secret(re.sub(r'\\(?:[nrt]|(?="))', " ", prompt_line(prompt)))


def prompt_line(prompt: Prompt) -> str:
    """The shortest row that reads back as the same prompt."""
    content = prompt.messages[0].get("content")
    plain = isinstance(content, str) and content.strip() and prompt.id == Prompt.asking(content).id
    return json.dumps({"prompt": content} if plain else {"body": {"messages": prompt.messages, **prompt.fields}}) + "\n"
