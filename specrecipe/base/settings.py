"""What the probe is told: the deployment to expect, the load to send and the limits to hold."""

import math
from collections.abc import Collection
from typing import Any

from . import defaults
from .limits import LIMITS, Limit
from .methods import Method, method_named
from .record import Record
from .workload import Workload

JOB_FILE = "job.json"


class Drafting(Record):
    method: str
    proposal_length: int
    drafter: str | None = None
    revision: str | None = None
    schedule: list[tuple[int, int, int]] = []
    options: dict[str, Any] = {}

    @property
    def traits(self) -> Method:
        return method_named(self.method)

    @property
    def is_lossy(self) -> bool:
        """FLy accepts drafts that the target would reject. Lint lets it through only where the recipe opts in."""
        return self.options.get("rejection_sample_method") == "fly"

    def length_at(self, batch_size: int) -> int:
        """As in vLLM, a batch size that no range covers takes the length of the range below."""
        below = [length for start, _, length in sorted(self.schedule) if start <= batch_size]
        return min([self.proposal_length, *below[-1:]])


class Deployment(Record):
    name: str
    model: str
    version: str
    gpu: str
    revision: str | None = None
    image: str | None = None
    layout: dict[str, int] = {}
    arguments: dict[str, str] = {}
    env: dict[str, str] = {}
    speculation: Drafting | None = None


class Load(Record):
    workload: str = defaults.WORKLOAD
    workload_digest: str | None = None
    workload_reading: int = 1
    requests: int = defaults.REQUESTS
    max_tokens: int = defaults.MAX_TOKENS
    concurrency: list[int] = list(defaults.CONCURRENCY)
    request: dict[str, Any] = {}

    def of(self, workload: Workload) -> "Load":
        return self.model_copy(update={"workload_digest": workload.digest, "workload_reading": workload.reading})

    def requests_at(self, concurrency: int) -> int:
        """Enough to fill the level, and the two that an interval needs."""
        return max(self.requests, concurrency, 2)


class ServerTraits(Record):
    """What follows from the server's flags."""

    scored_at_once: int = 0  # the longest sequence that it has the memory to score in one request
    parses_tools: bool = False


class Settings(Record):
    deployment: Deployment
    served_name: str
    traits: ServerTraits = ServerTraits()
    load: Load = Load()
    limits: dict[str, dict[int, float]] = {}
    unjudged: dict[str, str] = {}  # declared limits that this run cannot judge, each with the reason
    min_known_answers: float | None = None
    max_model_len: int | None = None
    max_batch_size: int | None = None
    max_rounds: int = defaults.MAX_ROUNDS
    skip: list[str] = []
    long_prompt_tokens: int = defaults.LONG_PROMPT_TOKENS
    tie_margin: float = defaults.TIE_MARGIN
    stall_timeout: float = defaults.STALL_TIMEOUT

    @property
    def remembers_answers(self) -> bool:
        speculation = self.deployment.speculation
        return speculation is not None and speculation.traits.remembers_answers

    @property
    def drafts_by_lookup(self) -> bool:
        speculation = self.deployment.speculation
        return speculation is not None and speculation.traits.looks_up

    def bounds_at(self, concurrency: int) -> dict[Limit, float]:
        return {LIMITS[key]: bounds[concurrency] for key, bounds in self.limits.items() if concurrency in bounds}

    def without_limits(self, keys: Collection[str], reason: str) -> "Settings":
        kept = {key: bounds for key, bounds in self.limits.items() if key not in keys}
        unjudged = self.unjudged | {key: reason for key in self.limits if key in keys}
        return self.model_copy(update={"limits": kept, "unjudged": unjudged})

    def batch_sizes_at(self, concurrency: int) -> range:
        """The average batch sizes that a request may run in. There is only one without pipeline parallelism.

        A pipeline holds a batch for each stage, and vLLM does not balance them. As the requests happen to arrive,
        they are shared out evenly, all stay together, or anything between.
        """
        layout = self.deployment.layout
        per_engine = math.ceil(concurrency / layout.get("data_parallel", 1))
        running = min(per_engine, self.max_batch_size or per_engine)
        return range(math.ceil(running / layout.get("pipeline_parallel", 1)), running + 1)

    def batch_size_at(self, concurrency: int) -> int:
        """One size that represents `batch_sizes_at`: the geometric mean of its ends."""
        sizes = self.batch_sizes_at(concurrency)
        return round(math.sqrt(sizes[0] * sizes[-1]))

    def proposal_length_at(self, concurrency: int) -> int:
        """0 where nothing is drafted: speculation is off, or its schedule stops it."""
        speculation = self.deployment.speculation
        return speculation.length_at(self.batch_size_at(concurrency)) if speculation else 0

    def proposal_lengths_at(self, concurrency: int) -> set[int]:
        """Several where a pipeline's batches may fall in different rows of the schedule."""
        speculation = self.deployment.speculation
        return set(map(speculation.length_at, self.batch_sizes_at(concurrency))) if speculation else {0}


class JobSpec(Record):
    """Relative paths start from the folder of the probe's code."""

    settings: Settings
    workload: str
    baseline: str | None = None
    # How an earlier release recorded the flags, for a baseline that only the pod can read.
    arguments_as_written: dict[str, str] | None = None
    notes: list[str] = []
