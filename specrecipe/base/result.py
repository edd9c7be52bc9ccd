"""The saved result. Fields may be added to format 1, but none changes its meaning."""

import json
import re
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from .errors import FAILED, INTERRUPTED, NO_VERDICT, PASSED, FaultError, InputError
from .intervals import Estimate
from .limits import LIMITS, Limit
from .record import Record
from .settings import Deployment, Load, Settings
from .text import decode_text

FORMAT = 1
LOG_PREFIX = "SPECRECIPE_RESULT "
EXIT_CODES = {"pass": PASSED, "fail": FAILED, "undecided": NO_VERDICT, "interrupted": INTERRUPTED}
OUTPUT_CHECKS = ("audit", "text", "unchanged-output", "known-answers", "structured-output", "tool-call")

Verdict = Literal["pass", "fail", "undecided", "interrupted"]
Status = Literal["pass", "fail", "undecided", "warn", "skip"]


class Drafts(Record):
    """Whole numbers from vLLM's per-request statistics, or fractions if counters were split among requests."""

    steps: float
    proposed: float
    accepted: float
    by_position: list[float]


class Sample(Record):
    """One timed request. A level's throughput is Σ counted_tokens / Σ counted_seconds."""

    prompt: str
    prompt_tokens: int
    output_tokens: int
    seconds: float
    first_token_seconds: float
    counted_tokens: float
    counted_seconds: float
    drafts: Drafts | None = None
    flaw: str | None = None
    ended_at_stop_string: bool = False


class Level(Record):
    concurrency: int
    requests: int = 0
    proposal_length: int = 0
    tokens_per_second: Estimate | None = None
    baseline_tokens_per_second: Estimate | None = None
    speedup: Estimate | None = None
    time_to_first_token_ms: Estimate | None = None
    time_per_token_ms: Estimate | None = None
    accepted_length: Estimate | None = None
    acceptance_rate: Estimate | None = None
    acceptance_by_position: list[float] = Field(default_factory=list)
    acceptance_source: Literal["requests", "counters"] | None = None
    flawed_share: float = 0
    other_traffic: bool = False
    client_bound: bool = False
    samples: list[Sample] = Field(default_factory=list)

    @property
    def disturbed(self) -> bool:
        """Something other than the server held its speed back."""
        return self.other_traffic or self.client_bound

    def figure_for(self, limit: Limit) -> Estimate | None:
        figure: Estimate | None = getattr(self, limit.figure)
        return figure


class Answer(Record):
    """Greedy output. `rivals` gives, for each token, the runners-up and their distance in nats."""

    prompt: str
    concurrency: int
    text: str
    tokens: list[str]
    logprobs: list[float]
    rivals: list[dict[str, float]]
    without_penalties: bool = False


class Server(Record):
    """What the server said of itself; None where it did not say."""

    url: str
    version: str | None = None
    model: str | None = None
    max_model_len: int | None = None
    proposal_length: int | None = None


class Check(Record):
    name: str
    status: Status
    message: str
    remedy: str = ""
    concurrency: int | None = None

    @property
    def title(self) -> str:
        return f"{self.name} at concurrency {self.concurrency}" if self.concurrency else self.name


class AuditTally(Record):
    """`requests` and `prompt_tokens` are what the audit itself sent."""

    answers: int = 0
    tokens: int = 0
    audited_tokens: int = 0
    departures: int = 0
    requests: int = 0
    prompt_tokens: int = 0


class Result(Record):
    format: int = FORMAT
    verdict: Verdict
    deployment: Deployment
    load: Load
    workload_reader: int = 1  # the version of the workload reader in the release that made this run
    started_at: str | None = None
    server: Server | None = None
    levels: list[Level] = Field(default_factory=list)
    checks: list[Check] = Field(default_factory=list)
    known_answers: float | None = None
    answers: list[Answer] = Field(default_factory=list)
    audit: AuditTally | None = None
    cached_share: float | None = None  # of a prompt that was sent again
    fault: str | None = None
    log_tail: str = ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def complete(self) -> bool:
        """The run reached its end, whatever it found."""
        return self.fault is None and self.verdict != "interrupted"

    @property
    def output_corrupt(self) -> bool:
        return any(c.status == "fail" and c.name in OUTPUT_CHECKS for c in self.checks)

    @property
    def problems(self) -> list[Check]:
        """Failures first, then what could not be decided."""
        return [c for status in ("fail", "undecided") for c in self.checks if c.status == status]

    @property
    def faults(self) -> list[Check]:
        """The problems other than a missed floor or ceiling."""
        return [check for check in self.problems if check.name not in LIMITS]

    @property
    def unjudged(self) -> list[Check]:
        """The declared limits that were skipped, and the checks that a verdict otherwise rests on."""
        essential = {*LIMITS, "audit", *(["speculation"] if self.deployment.speculation else [])}
        return [check for check in self.checks if check.status == "skip" and check.name in essential]

    def strictly(self) -> "Result":
        """The result under --strict, where every check in `unjudged` counts as undecided."""
        checks = [c.model_copy(update={"status": "undecided"}) if c in self.unjudged else c for c in self.checks]
        return self.model_copy(
            update={"checks": checks, "verdict": verdict_of(checks) if self.complete else self.verdict}
        )

    def level(self, concurrency: int) -> Level | None:
        return next((level for level in self.levels if level.concurrency == concurrency), None)

    def with_arguments(self, arguments: dict[str, str]) -> "Result":
        return self.model_copy(update={"deployment": self.deployment.model_copy(update={"arguments": arguments})})

    def to_json(self) -> str:
        return self.model_dump_json() + "\n"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured by then."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def verdict_of(checks: list[Check]) -> Verdict:
    statuses = {check.status for check in checks}
    return "fail" if "fail" in statuses else "undecided" if "undecided" in statuses else "pass"


def fault_check(fault: FaultError) -> Check:
    status: Status = "fail" if fault.failed else "undecided"
    return Check(name=fault.kind, status=status, message=fault.message, remedy=fault.remedy)


def failed_launch(settings: Settings, message: str, remedy: str, log_tail: str = "") -> Result:
    """The result of a server that died before it could be measured."""
    return Result(
        verdict="fail",
        deployment=settings.deployment,
        load=settings.load,
        checks=[Check(name="launch", status="fail", message=message, remedy=remedy)],
        fault="launch",
        log_tail=log_tail,
    )


def results_in_log(log: str, origin: str = "the Job's log") -> list[Result]:
    """What `--print-result` left in a pod's log: one result for each replica. kubectl may add a pod and a time."""
    lines = re.findall(rf"(?m)^(?:\[pod/\S+ )?(?:\d{{4}}-\S+ )?{LOG_PREFIX}(.*)", log)
    return [parse_result(line, origin) for line in lines]


def read_result(path: Path) -> Result:
    try:
        text = decode_text(path.read_bytes())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}.", _HOW_TO_SAVE) from None
    return parse_result(text, str(path))


def parse_result(text: str, origin: str) -> Result:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(f"{origin} is not a saved smoke result.", _HOW_TO_SAVE)
    if document["format"] != FORMAT:
        message = f"{origin} has format {document['format']!r}; this release reads {FORMAT}."
        raise InputError(message, "Upgrade specrecipe.")
    try:
        return Result.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        message = f"{origin} is not a valid smoke result: {field}: {first['msg']}."
        raise InputError(message, _HOW_TO_SAVE) from None


_HOW_TO_SAVE = "Name a file that `specrecipe smoke` saved with --out or --save-baseline."
