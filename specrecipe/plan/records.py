"""How results record a Plan, without secrets, and how records from earlier releases are converted to match."""

import json
import re
from collections.abc import Mapping
from typing import Any

from specrecipe.base.baselines import respelt
from specrecipe.base.result import Result
from specrecipe.base.secrets import MASK, has_secret, redact
from specrecipe.base.settings import Deployment, Drafting
from specrecipe.facts.flags import Arguments, json_of
from specrecipe.facts.releases import Release, release_for
from specrecipe.plan import Plan
from specrecipe.recipe.sections.vllm import PER_REQUEST_STATISTICS, ArgumentValue, release_name
from specrecipe.recipe.values import Invalid

_LAYOUT = ("tensor_parallel", "pipeline_parallel", "data_parallel", "nodes")
_MASKED_JSON_VALUE = re.compile(rf"(?<=[: ]){re.escape(MASK)}(?=\s*[,}}])")


def deployment_of(plan: Plan) -> Deployment:
    written = plan.recipe.speculation
    drafting = Drafting(
        method=written.method,
        drafter=written.drafter,
        revision=plan.speculator.revision,
        proposal_length=plan.speculator.length,
        schedule=list(plan.speculator.schedule),
        options=written.options,
    )
    return Deployment(
        name=plan.name,
        model=plan.target.name,
        revision=plan.target.revision,
        version=plan.runtime.version,
        image=plan.image,
        gpu=plan.hardware.gpu,
        layout={key: getattr(plan.hardware, key) for key in _LAYOUT},
        arguments=_recorded(plan.args.values | _context_flag(plan)),
        env=_recorded(plan.env),
        speculation=drafting if plan.speculator.enabled else None,
    )


def arguments_as_written(plan: Plan) -> dict[str, str]:
    """The flags as the first release recorded them: under the recipe's own spellings."""
    return _recorded(plan.recipe.vllm.args | _context_flag(plan))


def matched_to(baseline: Result, plan: Plan) -> Result:
    """A saved baseline, with its flags spelt the same way as in the Plan."""
    arguments = deployment_of(plan).arguments
    baseline = respelt(baseline, arguments_as_written(plan), arguments)
    return baseline if baseline.deployment.arguments == arguments else with_flags_in_full(baseline)


def with_flags_in_full(result: Result) -> Result:
    """A saved result whose flags can be compared with a Plan's, whichever release recorded them."""
    try:
        release = release_for(release_name(result.deployment.version))
    except Invalid:
        return result
    values = {key: _value(key, text, release) for key, text in result.deployment.arguments.items()}
    return result.with_arguments(_recorded(Arguments.of(values, release).values))


def _context_flag(plan: Plan) -> dict[str, ArgumentValue]:
    context = plan.recipe.target.max_model_len
    return {"max-model-len": str(context)} if context else {}


def _recorded(values: Mapping[str, ArgumentValue]) -> dict[str, str]:
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        for name, value in sorted(_masked("", values).items())
        if name != PER_REQUEST_STATISTICS
    }
    return {name: redact(text) for name, text in texts.items()}


def _masked(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Only the key that holds a secret is masked, so that a change beside it still shows."""
    masked = dict(values)
    for key, value in values.items():
        if has_secret(name, {key: value}):
            masked[key] = _masked(key, value) if isinstance(value, dict) else MASK
    return masked


def _value(key: str, text: str, release: Release) -> ArgumentValue:
    setting = release.flag(release.in_full(f"--{key}"))
    data = json_of(_MASKED_JSON_VALUE.sub(f'"{MASK}"', text))
    if isinstance(data, bool) and (setting is None or setting.is_boolean):
        return data
    if setting and not setting.takes_json and isinstance(data, list) and data:
        return tuple(map(str, data))
    return json.dumps(data) if setting and setting.takes_json and isinstance(data, dict) else text
