"""What the probe is told: the deployment to expect, the load to send and the limits to hold."""

from typing import Any

from pydantic import BaseModel, ConfigDict

# Each key of `smoke.expect` that holds per level is "min_" or "max_" and a field of `Level`.
ACCEPTANCE_LIMITS = ("min_accepted_length", "min_acceptance_rate")
JOB_FILE = "job.json"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Speculation(Record):
    method: str
    proposal_length: int
    drafter: str | None = None
    revision: str | None = None
    schedule: list[tuple[int, int, int]] = []
    options: dict[str, Any] = {}

    def length_at(self, batch_size: int) -> int:
        """As in vLLM, a batch size that no range covers takes the length of the range below."""
        below = [length for start, _, length in sorted(self.schedule) if start <= batch_size]
        return min([self.proposal_length, *below[-1:]])


class Deployment(Record):
    """Everything but `name` and `speculation` must be equal between a run and its baseline."""

    name: str
    model: str
    version: str
    gpu: str
    revision: str | None = None
    image: str | None = None
    layout: dict[str, int] = {}
    arguments: dict[str, str] = {}
    env: dict[str, str] = {}
    speculation: Speculation | None = None


class Load(Record):
    workload: str = "chat"
    workload_digest: str | None = None
    requests: int = 64
    max_tokens: int = 256
    concurrency: list[int] = [1, 16]
    request: dict[str, Any] = {}

    def requests_at(self, concurrency: int) -> int:
        """Enough to fill the level, and the two that an interval needs."""
        return max(self.requests, concurrency, 2)


class Settings(Record):
    deployment: Deployment
    served_name: str
    load: Load = Load()
    limits: dict[str, dict[int, float]] = {}
    min_known_answers: float | None = None
    max_model_len: int | None = None
    max_batch_size: int | None = None
    max_rounds: int = 4
    skip: list[str] = []
    long_prompt_tokens: int = 32768
    tie_margin: float = 1.0
    stall_timeout: float = 300

    @property
    def remembers_answers(self) -> bool:
        """Suffix decoding drafts from earlier answers, so a repeated prompt is accepted whole."""
        speculation = self.deployment.speculation
        return speculation is not None and speculation.method == "suffix"

    def batch_size_at(self, concurrency: int) -> int:
        per_engine = -(-concurrency // self.deployment.layout.get("data_parallel", 1))
        return min(per_engine, self.max_batch_size or per_engine)

    def proposal_length_at(self, concurrency: int) -> int:
        """0 where nothing is drafted: speculation is off, or its schedule stops it."""
        speculation = self.deployment.speculation
        return speculation.length_at(self.batch_size_at(concurrency)) if speculation else 0


class Job(Record):
    """The paths start from this folder, unless they are absolute."""

    settings: Settings
    workload: str
    baseline: str | None = None
    notes: list[str] = []
