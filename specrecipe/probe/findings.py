"""What a run has found so far. It makes a result at any point, so that a fault loses nothing."""

from dataclasses import dataclass, field
from datetime import datetime, timezone

from ..base.errors import FaultError
from ..base.result import Answer, Check, Level, Result, Sample, Server, fault_check, verdict_of
from ..base.secrets import holds_api_key
from ..base.settings import Settings
from ..base.workload_notes import READER
from . import drafting, identity, output
from .audit import Audit
from .client import printable
from .levels import drafts_of, limit_checks, summarise
from .rounds import Meter, Round
from .speculating import speculation_check
from .visit import skipped


@dataclass
class Findings:
    settings: Settings
    baseline: Result | None
    started_at: str = field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))
    meter: Meter | None = None
    server: Server | None = None
    rounds: dict[int, list[Round]] = field(default_factory=dict)
    repeats: dict[int, list[Sample]] = field(default_factory=dict)
    finished: set[int] = field(default_factory=set)
    answers: list[Answer] = field(default_factory=list)
    known_answers: float | None = None
    audit: Audit | None = None
    cached_share: float | None = None
    late_checks: list[Check] = field(default_factory=list)

    def level(self, concurrency: int) -> Level:
        rounds = self.rounds[concurrency]
        samples = [sample for each in rounds for sample in each.samples()]
        counted = any(each.from_counters for each in rounds)
        reported = any(sample.drafts for sample in samples)
        level = Level(
            concurrency=concurrency,
            proposal_length=self.settings.proposal_length_at(concurrency),
            acceptance_source="counters" if counted else "requests" if reported else None,
            other_traffic=any(each.other_traffic for each in rounds),
            client_bound=any(each.client_bound for each in rounds),
            samples=samples,
        )
        return summarise(level, self._before(concurrency))

    def _before(self, concurrency: int) -> Level | None:
        return self.baseline.level(concurrency) if self.baseline else None

    def levels(self) -> list[Level]:
        return [level for each in self.rounds if (level := self.level(each)).samples]

    def result(self, fault: FaultError | None = None) -> Result:
        levels = self.levels()
        checks = [fault_check(fault)] if fault else []
        server = self.server and _with_proposal_length(self.server, levels)
        if server and self.meter:
            checks += identity.server_checks(server, self.settings, self.baseline)
            checks += [*self.meter.warnings(), *self._level_checks(levels, self.meter.sees_one_server)]
        checks += [*self._audit_checks(), *self.late_checks]
        checks = [c.model_copy(update={"message": printable(c.message)}) for c in checks]
        return Result(
            verdict=verdict_of(checks),
            deployment=self.settings.deployment,
            load=self.settings.load,
            workload_reader=READER,
            started_at=self.started_at,
            server=server,
            levels=levels,
            checks=checks,
            known_answers=self.known_answers,
            answers=[answer for answer in self.answers if not holds_api_key(answer.text)],
            audit=self.audit.tally() if self.audit else None,
            cached_share=self.cached_share,
            fault=fault and fault.kind,
        )

    def _audit_checks(self) -> list[Check]:
        speculation = self.settings.deployment.speculation
        if "audit" in self.settings.skip:
            return [skipped("audit", "it is listed in smoke.skip")]
        if speculation and speculation.is_lossy:
            return [skipped("audit", "the recipe opts into lossy acceptance, which changes the output by design")]
        return [self.audit.check()] if self.audit else []

    def _level_checks(self, levels: list[Level], observable: bool) -> list[Check]:
        """A level that was cut short keeps its figures, but is not judged."""
        settings, baseline = self.settings, self.baseline
        whole = [level for level in levels if level.concurrency in self.finished]
        if not whole:
            return []
        checks = [
            speculation_check(
                settings, whole, observable, switched_on=bool(self.server and self.server.proposal_length)
            )
        ]
        for level in whole:
            checks += limit_checks(level, settings, self._before(level.concurrency))
        checks += [skipped(key, reason) for key, reason in settings.unjudged.items()]
        checks += drafting.stability_checks(settings, whole, self.repeats)
        if "text" not in settings.skip:
            checks.append(output.text_check(whole, baseline))
        if settings.deployment.speculation and not baseline:
            checks.append(skipped("unchanged-output", "there is no baseline to compare with"))
        return checks


def _with_proposal_length(server: Server, levels: list[Level]) -> Server:
    """Takes the proposal length from the per-request statistics if the counters did not give it."""
    lengths = (len(each.by_position) for level in levels for each in drafts_of(level.samples))
    return server.model_copy(update={"proposal_length": server.proposal_length or max(lengths, default=0) or None})
