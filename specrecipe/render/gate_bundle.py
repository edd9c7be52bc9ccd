"""The gate's settings and prompts as text for the pod template, where no later apply or prune can change them."""

from itertools import accumulate, islice
from typing import NamedTuple

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.gate_settings import FLOOR_CHECKS, GateSettings
from specrecipe.base.secrets import api_key
from specrecipe.base.workload import Workload
from specrecipe.plan import Plan
from specrecipe.plan.gate import gate_settings, ungated
from specrecipe.plan.inputs import workload_of
from specrecipe.render.prompt_sample import ON_A_VOLUME, prompt_holds_secret, prompt_line, size_of

# Linux refuses a variable of 128 KiB, and every pod carries a copy.
_ROOM = 48 * 1024
_FEWEST_REQUESTS = 4
_LINES: dict[tuple[str, int, str], list[str]] = {}


class GateBundle(NamedTuple):
    settings: GateSettings
    prompts: str | None
    notes: list[str]


def gate_bundle(plan: Plan) -> GateBundle:
    settings = gate_settings(plan)
    notes = [f"The gate does not check {', '.join(checks)}: {reason}." for checks, reason in ungated(plan)]
    notes += _beyond_its_load(plan, settings)
    if settings.workload:
        return GateBundle(settings, None, notes)
    own, name = _first_lines(workload_of(plan), settings.requests), plan.smoke.workload
    fitting = [line for line, size in zip(own, accumulate(map(size_of, own)), strict=True) if size <= _ROOM]
    if len(fitting) < _FEWEST_REQUESTS and (fitting != own or not own or plan.speculator.method.remembers_answers):
        checks = [check for check in settings.checks if check not in FLOOR_CHECKS]
        notes.append(
            f"The gate sends built-in prompts and checks no floor, since too few prompts of {name} can go into the "
            f"pod template. To use yours, {ON_A_VOLUME}."
        )
        return GateBundle(settings.model_copy(update={"checks": checks, "floors": {}}), None, notes)
    if name not in BUILT_IN_WORKLOADS:
        notes.append(
            f"The gate's pod template embeds {len(fitting)} prompts of {name}. To keep them out, {ON_A_VOLUME}."
        )
    # A prompt that is sent twice would make the interval seem narrower than it is.
    requests = max(len(fitting), 2)
    load = {"requests": requests, "concurrency": min(settings.concurrency, requests)}
    return GateBundle(settings.model_copy(update=load), "".join(fitting), notes)


def _beyond_its_load(plan: Plan, settings: GateSettings) -> list[str]:
    if "speculation" not in settings.checks or not plan.speculator.enabled:
        return []
    where = f"at a concurrency of up to {settings.concurrency}"
    if not settings.for_the_probe().proposal_length_at(settings.concurrency):
        return [f"The gate does not check drafting: the schedule drafts nothing {where}."]
    unheld = [
        key
        for key, floors in plan.smoke.limits().items()
        if floors and key in FLOOR_CHECKS and key not in settings.floors
    ]
    return [f"The gate does not check {key}: no floor is declared for the drafts {where}." for key in unheld]


def _first_lines(workload: Workload, count: int) -> list[str]:
    """The lines are cached: many recipes share a workload, and searching it for secrets is most of rendering a pod."""
    if (key := (workload.digest, count, api_key())) not in _LINES:
        harmless = (prompt for prompt in workload.prompts if not prompt_holds_secret(prompt))
        _LINES[key] = [prompt_line(prompt) for prompt in islice(harmless, count)]
    return _LINES[key]
