"""What a pod's template tells its gate. Later code must judge an old pod by these settings and by nothing more."""

from typing import Any

from .record import Record
from .settings import Deployment, Drafting, Load, ServerTraits, Settings

# These keep a test under 2,000 output tokens, including the plain requests and everything that the audit asks for.
MOST_REQUESTS, MOST_TOKENS = 12, 64
REAL_BATCH = 8  # many faults show only under load, so a smaller batch is followed by plain requests

IDENTITY_CHECKS = ("model", "version", "context", "proposal-length")
FLOOR_CHECKS = ("min_accepted_length", "min_acceptance_rate")
GATE_CHECKS = (*IDENTITY_CHECKS, "speculation", *FLOOR_CHECKS, "text", "audit")


class GateSettings(Record):
    """A new field needs a default that leaves older pods as they were. Defaults are not written."""

    format: int
    checks: list[str]
    name: str
    model: str
    served_name: str
    version: str
    max_model_len: int | None = None
    speculation: Drafting | None = None
    layout: dict[str, int] = {}
    max_batch_size: int | None = None
    scored_at_once: int
    workload: str | None = None  # a file on a volume, read instead of the prompts in the pod template
    requests: int
    concurrency: int
    max_tokens: int
    request: dict[str, Any] = {}
    floors: dict[str, float] = {}
    tie_margin: float
    stall_timeout: float

    def for_the_probe(self) -> Settings:
        deployment = Deployment(
            name=self.name,
            model=self.model,
            version=self.version,
            gpu="",
            layout=self.layout,
            speculation=self.speculation,
        )
        return Settings(
            deployment=deployment,
            served_name=self.served_name,
            traits=ServerTraits(scored_at_once=self.scored_at_once),
            load=Load(
                requests=self.requests, max_tokens=self.max_tokens, concurrency=[self.concurrency], request=self.request
            ),
            limits={key: {self.concurrency: floor} for key, floor in self.floors.items()},
            max_model_len=self.max_model_len,
            max_batch_size=self.max_batch_size,
            max_rounds=1,
            skip=["batching", "decay", *(name for name in ("text", "audit") if name not in self.checks)],
            tie_margin=self.tie_margin,
            stall_timeout=self.stall_timeout,
        )
