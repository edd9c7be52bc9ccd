"""What the checks of one run share: the server, what it said of itself, and a way to send it prompts."""

from dataclasses import dataclass
from typing import Any

from ..base.errors import FaultError
from ..base.events import OnEvent, Stage
from ..base.result import Check
from ..base.settings import Settings
from ..base.workload import Prompt
from .replies import BAD_REQUEST
from .rounds import Meter
from .traffic import Batch, Exchange, send


@dataclass
class Visit:
    meter: Meter
    settings: Settings
    on_event: OnEvent
    context: int | None = None

    @property
    def drafting_concurrency(self) -> int:
        """The highest level at which the server is sure to draft, or else at which it may."""
        lengths = {level: self.settings.proposal_lengths_at(level) for level in self.settings.load.concurrency}
        return max(lengths, key=lambda level: (all(lengths[level]), any(lengths[level]), level))

    async def send(self, stage: str, prompts: list[Prompt], concurrency: int, fields: dict[str, Any]) -> list[Exchange]:
        self.on_event(Stage(stage))
        return await send(self.meter.client, Batch(prompts, concurrency, fields), self.on_event)


# smoke.request may force a format in which a built-in prompt cannot be answered.
UNCONSTRAINED = {"temperature": 0, "response_format": None, "structured_outputs": None}


def skipped(name: str, reason: str, remedy: str = "") -> Check:
    return Check(name=name, status="skip", message=f"Not checked: {reason.rstrip('.')}.", remedy=remedy)


def skipped_if_refused(name: str, fault: FaultError, doing: str) -> Check:
    """A server or its gateway may refuse a built-in request. Any other fault ends the run, under the check's name."""
    if fault.kind == BAD_REQUEST:
        return skipped(name, fault.message)
    raise FaultError(name, f"{doing}: {fault.message}", fault.remedy, failed=fault.failed) from None
