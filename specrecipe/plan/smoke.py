"""What the probe needs to know of a Plan, and the baseline that it is compared with."""

from pathlib import Path

from specrecipe.base.baselines import require_matching
from specrecipe.base.result import Result, read_result
from specrecipe.base.settings import Load, ServerTraits, Settings
from specrecipe.facts.features import Feature
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.context import SEQUENCES
from specrecipe.plan.inputs import in_pod_only, workload_of
from specrecipe.plan.records import deployment_of, matched_to

_MOST_SCORED = 1024
_SCORED_ON_A_CPU = 512  # the logits are in host memory, which the KV cache does not fill
_FIX_THE_CACHE = ("kv-cache-memory-bytes", "num-gpu-blocks-override", "kv-transfer-config")


def smoke_settings(plan: Plan) -> Settings:
    """The workload's digest is left out where the file can be seen only in the pod."""
    return _settings(plan, _load(plan) if in_pod_only(plan.smoke.workload) else _load(plan).of(workload_of(plan)))


def settings_without_workload(plan: Plan) -> Settings:
    """The same settings for callers that do not need the prompts to be read."""
    return _settings(plan, _load(plan))


def proposal_lengths(plan: Plan) -> dict[int, int]:
    """The longest proposal at each concurrency level of the smoke test, or 0 if acceptance is not measured there."""
    settings = settings_without_workload(plan)
    return {
        level: max(settings.proposal_lengths_at(level)) if settings.proposal_length_at(level) else 0
        for level in settings.load.concurrency
    }


def _scored_at_once(plan: Plan) -> int:
    """A step that scores a sequence builds logits for all its tokens, other clients' too, 1,024 rows at a time.

    vLLM has room for that if it measured such a step, or if a full batch has as many rows.
    See docs/reference/methods.md.
    """
    if plan.gpu is None:
        return _SCORED_ON_A_CPU
    tokens, sequences = plan.budget or (_MOST_SCORED, plan.args.count(SEQUENCES) or _MOST_SCORED)
    return _MOST_SCORED if _measures_scoring(plan) or sequences >= min(tokens, _MOST_SCORED) else 0


def _measures_scoring(plan: Plan) -> bool:
    fixed = any(flag in plan.args for flag in _FIX_THE_CACHE) or plan.args.switch("enable-elastic-ep")
    measured = not fixed and plan.args.switch("enable-extensible-kv-cache") is not False
    return measured and plan.runtime.has(Feature.MEASURES_SCORING)


def _load(plan: Plan) -> Load:
    smoke = plan.smoke
    return Load(
        workload=Path(smoke.workload).name,
        requests=smoke.requests,
        max_tokens=_max_tokens(plan),
        concurrency=list(smoke.concurrency),
        request=smoke.request,
    )


def _settings(plan: Plan, load: Load) -> Settings:
    smoke = plan.smoke
    return Settings(
        deployment=deployment_of(plan),
        served_name=plan.served_name,
        traits=ServerTraits(
            scored_at_once=_scored_at_once(plan), parses_tools=bool(plan.args.switch("enable-auto-tool-choice"))
        ),
        load=load,
        limits=smoke.limits(),
        min_known_answers=smoke.expect.min_known_answers,
        max_model_len=plan.stated_context,
        max_batch_size=plan.args.count(SEQUENCES),
        max_rounds=smoke.max_rounds,
        skip=list(smoke.skip),
        long_prompt_tokens=smoke.long_prompt_tokens,
        tie_margin=smoke.tie_margin,
        stall_timeout=smoke.stall_timeout,
    )


def baseline_plan(plan: Plan) -> Plan:
    """The recipe with speculation off and no floors: a baseline is measured, not judged."""
    return build_plan(plan.loaded.without_speculation().changed({"smoke": {"expect": None}}), plan.workdir)


def saved_baseline(plan: Plan, path: Path | None = None) -> Result | None:
    """The baseline at `path`, or else the one that the recipe names. Raises InputError on a mismatch."""
    named = plan.smoke.baseline
    path = path or (plan.loaded.folder / named if named else None)
    if path is None:
        return None
    baseline = matched_to(read_result(path), plan)
    require_matching(baseline, smoke_settings(plan), f"The baseline {path.name}")
    return baseline


def _max_tokens(plan: Plan) -> int:
    """The default is reduced for a short context, where it would leave no room for the prompt."""
    smoke, context = plan.smoke, plan.stated_context
    if context is None or "max_tokens" in smoke.model_fields_set:
        return smoke.max_tokens
    return max(min(smoke.max_tokens, context // 4), 1)
