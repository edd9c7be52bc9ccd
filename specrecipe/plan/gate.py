"""What a pod's gate checks. All of it goes into the pod template, so it holds nothing that the gate does not use."""

from collections.abc import Iterator

from specrecipe.base.gate_settings import (
    FLOOR_CHECKS,
    GATE_CHECKS,
    MOST_REQUESTS,
    MOST_TOKENS,
    REAL_BATCH,
    GateSettings,
)
from specrecipe.base.settings import Drafting, Settings
from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only
from specrecipe.plan.smoke import settings_without_workload
from specrecipe.plan.speculator import ADAPTIVE

_LOGPROBS_FOR_THE_AUDIT = 5


def gate_settings(plan: Plan) -> GateSettings:
    smoke = settings_without_workload(plan)
    deployment, speculation = smoke.deployment, smoke.deployment.speculation
    # A CPU takes seconds for each token, so it uses the recipe's request count if that is smaller.
    requests = MOST_REQUESTS if plan.gpu else min(MOST_REQUESTS, smoke.load.requests_at(1))
    concurrency = max(
        range(1, min(requests, max(smoke.load.concurrency)) + 1),
        key=lambda level: (any(_floors(plan, smoke, level)), min(smoke.proposal_lengths_at(level)), level),
    )
    left_out = {check for checks, _ in ungated(plan) for check in checks}
    floors = {key: floor for key, floor in _floors(plan, smoke, concurrency) if key not in left_out}
    left_out |= set(FLOOR_CHECKS) - floors.keys()
    return GateSettings(
        format=1,
        checks=[check for check in GATE_CHECKS if check not in left_out],
        name=plan.name,
        model=deployment.model,
        served_name=smoke.served_name,
        version=deployment.version,
        max_model_len=smoke.max_model_len,
        speculation=speculation
        and Drafting(
            method=speculation.method, proposal_length=speculation.proposal_length, schedule=speculation.schedule
        ),
        layout={key: size for key, size in deployment.layout.items() if size > 1},
        max_batch_size=smoke.max_batch_size,
        scored_at_once=smoke.traits.scored_at_once,
        workload=plan.smoke.workload if in_pod_only(plan.smoke.workload) else None,
        requests=requests if concurrency >= REAL_BATCH else min(requests, REAL_BATCH),
        concurrency=concurrency,
        max_tokens=min(MOST_TOKENS, smoke.load.max_tokens),
        request=smoke.load.request,
        floors=floors,
        tie_margin=smoke.tie_margin,
        stall_timeout=smoke.stall_timeout,
    )


def ungated(plan: Plan) -> Iterator[tuple[tuple[str, ...], str]]:
    """The checks that the gate skips, each with the reason. A healthy pod could fail them, at once or later."""
    speculation, logprobs = plan.speculator, plan.args.integer("max-logprobs")
    if not plan.runtime.image.is_official:
        yield ("version",), "the image is not one of vLLM's releases"
    if speculation.enabled and plan.args.switch("disable-log-stats"):
        yield ("speculation", *FLOOR_CHECKS), "disable-log-stats hides the drafts"
    if skipped := tuple(check for check in ("text", "audit") if check in plan.smoke.skip):
        yield skipped, "smoke.skip says so"
    if speculation.options.get("rejection_sample_method") == "fly":
        yield ("audit",), "lossy acceptance changes the output by design"
    if logprobs is not None and 0 <= logprobs < _LOGPROBS_FOR_THE_AUDIT:
        yield ("audit",), f"max-logprobs is under {_LOGPROBS_FOR_THE_AUDIT}"


def _floors(plan: Plan, smoke: Settings, concurrency: int) -> Iterator[tuple[str, float]]:
    """The lowest floor of each kind among the concurrency levels that draft as many tokens as the gate does.

    Adaptive verification accepts less under load, so with it the levels below the gate's concurrency do not count.
    """
    length, adaptive = smoke.proposal_length_at(concurrency), plan.speculator.option_on(ADAPTIVE)
    for key in FLOOR_CHECKS:
        alike = [
            floor
            for level, floor in smoke.limits.get(key, {}).items()
            if length and smoke.proposal_length_at(level) == length and (level >= concurrency or not adaptive)
        ]
        if alike:
            yield key, min(alike)
