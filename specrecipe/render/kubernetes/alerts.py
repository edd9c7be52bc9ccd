"""The alerts on speculation, as PromQL for each pod. docs/alerts.md gives the reasoning and the runbooks."""

from specrecipe.facts.features import Feature
from specrecipe.plan import Plan
from specrecipe.plan.speculator import ADAPTIVE, Speculator
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.promql import (
    ACCEPTED,
    BY_POD,
    DRAFTS,
    FINISHED,
    GENERATED,
    PROPOSED,
    RUNNING,
    VERIFIED,
    alert,
    all_of,
    series,
)

_MIN_REQUESTS = 20


def alert_rules(plan: Plan) -> list[Object]:
    alerts = _Alerts(plan)
    rules = [alerts.no_drafts(), alerts.stuck_repeating(), alerts.empty_replies()]
    if _has_a_normal_level(plan):
        rules = [alerts.collapsed(), alerts.decaying(), *rules]
    if floor := accepted_length_floor(plan):
        rules = [alerts.under_floor(floor), *rules]
    return rules


def accepted_length_floor(plan: Plan) -> float | None:
    default = min(1.5, 1 + 0.3 * plan.speculator.longest_draft) if _has_a_normal_level(plan) else None
    return plan.kubernetes.alerts.min_accepted_length or default


def _has_a_normal_level(plan: Plan) -> bool:
    """Whether a healthy pod has a steady accepted length.

    With a lookup method it depends on the traffic alone. With adaptive verification it depends on the load, unless vLLM
    counts the verified tokens.
    """
    trims_unseen = plan.speculator.option_on(ADAPTIVE) and not plan.runtime.has(Feature.COUNTS_VERIFIED_TOKENS)
    return not plan.speculator.method.looks_up and not trims_unseen


def _drafting_batch_sizes(speculation: Speculator) -> tuple[int, int | None]:
    """Return the first range of batch sizes at which the schedule drafts. Its end is None if it has no limit."""
    rows = sorted(speculation.schedule)
    first = next((row.first for row in rows if row.length), 1)
    return first, next((row.first - 1 for row in rows if row.first > first and not row.length), None)


class _Alerts:
    def __init__(self, plan: Plan) -> None:
        site, speculation = plan.kubernetes, plan.speculator
        self._plan, self._settings, self._speculation = plan, site.alerts, speculation
        adaptive = plan.speculator.option_on(ADAPTIVE)
        counts_verified = plan.runtime.has(Feature.COUNTS_VERIFIED_TOKENS)
        self._tried = VERIFIED if adaptive and counts_verified else PROPOSED
        self._shortens = adaptive or bool(speculation.schedule)
        self._longest = speculation.longest_draft

    def under_floor(self, floor: float) -> Object:
        limit = f"{floor:g}"
        if self._shortens:
            # Early positions are accepted most, so a healthy shorter draft keeps at least its share of the floor.
            limit = f"1 + {floor - 1:g} * {self._per_draft(self._tried)} / {self._longest}"
        text = f'Accepted length is {{{{ $value | printf "%.2f" }}}}; the floor for full drafts is {floor:g}.'
        return self._rule("AcceptedLengthLow", "15m", [f"{self._length()} < {limit}", self._busy()], text)

    def collapsed(self) -> Object:
        text = 'Almost no draft is accepted (length {{ $value | printf "%.2f" }}). Check the replies themselves.'
        limit = "1.1"
        if self._tried == VERIFIED:
            # Under load, adaptive verification may check less than one token of each draft, or none at all.
            limit = f"1 + 0.1 * clamp_max({self._per_draft(VERIFIED)}, 1)"
        return self._rule("AcceptanceCollapsed", "5m", [f"{self._length()} < {limit}", self._busy()], text, "critical")

    def decaying(self) -> Object:
        comparable = [self._length("1h"), f"{self._increase(DRAFTS, '1h')} >= {6 * self._settings.min_drafts}"]
        if self._shortens:
            comparable.append(f"{self._per_draft(self._tried, '1h')} >= {0.98 * self._longest:g}")
        hourly = f"({all_of(comparable)})"
        decay = f"1 - {hourly}\n/ quantile_over_time(0.9, {hourly}[24h:15m])"
        text = "Accepted length is {{ $value | humanizePercentage }} below this pod's good hours of the last day."
        conditions = [f"{decay} > {self._settings.max_decay:g}", self._busy()]
        return self._rule("AcceptedLengthDecaying", "1h", conditions, text)

    def no_drafts(self) -> Object:
        # A request's first token comes from its prompt, with no draft.
        decoded = f"{self._increase(GENERATED)} - {self._increase(FINISHED)}"
        conditions = [f"{decoded} >= {self._settings.min_drafts}"]
        first, last = _drafting_batch_sizes(self._speculation)
        # A pipeline splits the running requests into batches, so it takes this many to be sure that one is large
        # enough.
        first = (first - 1) * self._plan.hardware.pipeline_parallel + 1
        running = f"{series(self._plan, RUNNING)}[10m]"
        if first > 1:
            conditions.append(f"min {BY_POD} (min_over_time({running})) >= {first}")
        if last is not None:
            conditions.append(f"max {BY_POD} (max_over_time({running})) <= {last}")
        text = "The pod generates tokens and drafts none, although its recipe speculates."
        return self._rule("NoDrafts", "15m", conditions, text, unless=f"{self._increase(DRAFTS)} > 0")

    def stuck_repeating(self) -> Object:
        accepted = f"{self._increase(ACCEPTED)} / {self._increase(PROPOSED)} > 0.97"
        stopped = self._increase(FINISHED, only='finished_reason="stop"')
        replies_end = f"{stopped} / {self._increase(FINISHED)} > 0.5"
        text = "{{ $value | humanizePercentage }} of draft tokens are accepted, and most replies never reach an end."
        return self._rule("StuckRepeating", "15m", [accepted, self._busy()], text, unless=replies_end)

    def empty_replies(self) -> Object:
        one_token = self._increase("vllm:request_generation_tokens_bucket", only='le="1.0"')
        cut_short = self._increase(FINISHED, only='finished_reason!="stop"')
        finished = self._increase(FINISHED)
        conditions = [f"({one_token} - {cut_short}) / {finished} > 0.5", f"{finished} >= {_MIN_REQUESTS}"]
        text = "At least {{ $value | humanizePercentage }} of replies stop at their first token."
        return self._rule("EmptyReplies", "5m", conditions, text, "critical")

    def _rule(
        self, name: str, lasting: str, conditions: list[str], text: str, severity: str = "warning", unless: str = ""
    ) -> Object:
        expression = all_of(conditions) + (f"\nunless {unless}" if unless else "")
        return alert(self._plan, name, lasting, expression, text, severity)

    def _busy(self) -> str:
        return f"{self._increase(DRAFTS)} >= {self._settings.min_drafts}"

    def _length(self, window: str = "10m") -> str:
        return f"1 + {self._per_draft(ACCEPTED, window)}"

    def _per_draft(self, metric: str, window: str = "10m") -> str:
        return f"{self._increase(metric, window)} / {self._increase(DRAFTS, window)}"

    def _increase(self, metric: str, window: str = "10m", only: str = "") -> str:
        return f"sum {BY_POD} (increase({series(self._plan, metric, only)}[{window}]))"
