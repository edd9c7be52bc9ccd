"""What the probe needs to know of a Plan, and the files that the recipe names for it."""

import json
import os
from functools import cache
from pathlib import Path

from specrecipe.base.baselines import require_matching
from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.result import Result, read_result
from specrecipe.base.secrets import is_secret_name, redact
from specrecipe.base.settings import Deployment, Drafting, Load, Settings
from specrecipe.base.workload import Workload, load_workload
from specrecipe.plan import Plan, build_plan

_LAYOUT = ("tensor_parallel", "pipeline_parallel", "data_parallel", "nodes")


def smoke_settings(plan: Plan) -> Settings:
    """The workload's digest is left out where the file can be seen only in the pod."""
    source = plan.recipe.smoke.workload
    return _settings(plan, None if in_pod_only(source) else workload_of(plan).digest)


def proposal_lengths(plan: Plan) -> dict[int, int]:
    """The length that vLLM drafts at each of the smoke test's levels."""
    settings = _settings(plan, workload_digest=None)
    return {level: settings.proposal_length_at(level) for level in settings.load.concurrency}


def _settings(plan: Plan, workload_digest: str | None) -> Settings:
    smoke = plan.recipe.smoke
    batch_size = plan.recipe.vllm.args.get("max-num-seqs")
    return Settings(
        deployment=_deployment(plan),
        served_name=plan.served_name,
        load=Load(
            workload=Path(smoke.workload).name,
            workload_digest=workload_digest,
            requests=smoke.requests,
            max_tokens=_max_tokens(plan),
            concurrency=list(smoke.concurrency),
            request=smoke.request,
        ),
        limits=smoke.limits(),
        min_known_answers=smoke.expect.min_known_answers,
        max_model_len=plan.recipe.target.stated_context,
        max_batch_size=int(batch_size) if isinstance(batch_size, str) and batch_size.isdecimal() else None,
        max_rounds=smoke.max_rounds,
        skip=list(smoke.skip),
        long_prompt_tokens=smoke.long_prompt_tokens,
        tie_margin=smoke.tie_margin,
        stall_timeout=smoke.stall_timeout,
    )


def baseline_plan(plan: Plan) -> Plan:
    """The recipe with speculation off and no floors: a baseline is measured, not judged."""
    return build_plan(plan.loaded.without_speculation().changed({"smoke": {"expect": None}}), plan.workdir)


def in_pod_only(path: str | None) -> bool:
    """An absolute path that is not on this machine is taken to be on one of the pod's volumes."""
    return path is not None and path.startswith("/") and not os.path.exists(path)  # noqa: PTH110


def workload_of(plan: Plan) -> Workload:
    source = plan.recipe.smoke.workload
    return _built_in(source) if source in BUILT_IN_WORKLOADS else load_workload(plan.loaded.folder / source)


def saved_baseline(plan: Plan, path: Path | None = None) -> Result | None:
    """The baseline at `path`, or else the one that the recipe names. Raises InputError if it is another's."""
    named = plan.recipe.smoke.baseline
    path = path or (plan.loaded.folder / named if named else None)
    if path is None:
        return None
    baseline = read_result(path)
    require_matching(baseline, smoke_settings(plan), f"The baseline {path.name}")
    return baseline


def _max_tokens(plan: Plan) -> int:
    """The default yields to a short context, where it would leave no room for the prompt."""
    smoke, context = plan.recipe.smoke, plan.recipe.target.stated_context
    if context is None or "max_tokens" in smoke.model_fields_set:
        return smoke.max_tokens
    return max(min(smoke.max_tokens, context // 4), 1)


@cache
def _built_in(name: str) -> Workload:
    return load_workload(name)


def _deployment(plan: Plan) -> Deployment:
    recipe, speculation = plan.recipe, plan.recipe.speculation
    arguments = {
        flag: value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        for flag, value in recipe.vllm.args.items()
        if flag != "per-request-spec-decode-metrics"
    }
    if recipe.target.max_model_len:
        arguments["max-model-len"] = str(recipe.target.max_model_len)
    return Deployment(
        name=plan.name,
        model=recipe.target.model,
        revision=plan.target_revision,
        version=recipe.vllm.version,
        image=plan.image,
        gpu=recipe.hardware.gpu,
        layout={key: getattr(recipe.hardware, key) for key in _LAYOUT},
        arguments=_without_secrets(arguments),
        env=_without_secrets(recipe.vllm.env),
        speculation=Drafting(
            method=speculation.method,
            drafter=speculation.drafter,
            revision=plan.drafter_revision,
            proposal_length=speculation.proposal_length,
            schedule=list(speculation.schedule or ()),
            options=speculation.options,
        )
        if speculation.enabled
        else None,
    )


def _without_secrets(values: dict[str, str]) -> dict[str, str]:
    return {name: "***" if is_secret_name(name) else redact(value) for name, value in sorted(values.items())}
