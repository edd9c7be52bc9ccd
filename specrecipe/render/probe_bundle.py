"""The files of the smoke Job's ConfigMap: the probe's source, its settings, prompts and a baseline."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.limits import SPEEDUP
from specrecipe.base.result import Result
from specrecipe.base.secrets import prose_holds_secret
from specrecipe.base.settings import JOB_FILE, JobSpec, Load, Settings
from specrecipe.base.workload import Prompt
from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only, workload_of
from specrecipe.plan.records import arguments_as_written
from specrecipe.plan.smoke import saved_baseline, smoke_settings

# `kubectl apply` keeps the whole object, as JSON, in an annotation of at most 256 KiB.
BUDGET = 240 * 1024
_PROMPTS_FILE, _BASELINE_FILE = "prompts.jsonl", "baseline.json"
_KEPT_FOR_NOTES = 2048


@dataclass(frozen=True)
class ProbeBundle:
    """`pod_paths` are read from the pod's volumes rather than from `files`."""

    files: dict[str, str]
    notes: list[str]
    pod_paths: list[str]


def probe_bundle(plan: Plan, baseline: Result | None = None) -> ProbeBundle:
    """`baseline` takes the place of the one that the recipe names."""
    smoke = plan.smoke
    mounted_workload = smoke.workload if in_pod_only(smoke.workload) else None
    mounted_baseline = smoke.baseline if baseline is None and in_pod_only(smoke.baseline) else None
    baseline = None if mounted_baseline else baseline or saved_baseline(plan)
    settings, notes = _checkable(smoke_settings(plan), bool(baseline or mounted_baseline))
    files = dict(_sources())
    room = BUDGET - _size("".join(files.values())) - _size(settings.model_dump_json(indent=2)) - _KEPT_FOR_NOTES
    reachable = [] if mounted_workload else _reachable(workload_of(plan).prompts, settings)
    withheld = {prompt.id: prompt.where for prompt in reachable if _holds_secret(prompt)}
    if withheld:
        first = next(iter(withheld.values()))
        notes.append(
            f"The smoke Job leaves out the prompts that seem to hold a secret: {len(withheld)}, such as {first}."
        )
    if baseline:
        answers = [answer for answer in baseline.answers if answer.prompt not in withheld]
        files[_BASELINE_FILE], remarks = _embedded_baseline(baseline.model_copy(update={"answers": answers}), room // 2)
        room -= _size(files[_BASELINE_FILE])
        notes += remarks
    if not mounted_workload:
        files[_PROMPTS_FILE], remarks = _embedded_prompts(
            plan, settings.load, [one for one in reachable if one.id not in withheld], room
        )
        notes += [*workload_of(plan).notes, *remarks]
    job = JobSpec(
        settings=settings,
        workload=mounted_workload or _PROMPTS_FILE,
        baseline=_BASELINE_FILE if baseline else mounted_baseline,
        arguments_as_written=arguments_as_written(plan) if mounted_baseline else None,
        notes=notes,
    )
    files[JOB_FILE] = job.model_dump_json(indent=2) + "\n"
    pod_paths = [path for path in (mounted_workload, mounted_baseline) if path]
    return ProbeBundle(dict(sorted(files.items())), notes, pod_paths)


@cache
def _sources() -> dict[str, str]:
    """A ConfigMap has no folders, so `base` and `probe` travel as one package."""
    root = Path(__file__).parents[1]
    paths = [*root.glob("base/*.py"), *root.glob("probe/*.py")]
    return {path.name: path.read_text(encoding="utf-8").replace("from ..base.", "from .") for path in paths}


def _size(text: str) -> int:
    """As a JSON string from Go, which also escapes the characters of HTML."""
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&"))


def _checkable(settings: Settings, has_baseline: bool) -> tuple[Settings, list[str]]:
    if has_baseline or SPEEDUP.key not in settings.limits:
        return settings, []
    note = "The smoke Job cannot check min_speedup and leaves it out: it has no baseline. Name one in smoke.baseline."
    return settings.without_limit(SPEEDUP), [note]


def _embedded_baseline(baseline: Result, room: int) -> tuple[str, list[str]]:
    """Only what a comparison reads, with the answers to as many prompts as fit."""
    levels = [level.model_copy(update={"samples": []}) for level in baseline.levels]
    server = baseline.server and baseline.server.model_copy(update={"url": ""})
    lean = {"levels": levels, "checks": baseline.problems, "server": server, "started_at": None}
    prompts = sorted({answer.prompt for answer in baseline.answers})
    for count in range(len(prompts), -1, -1):
        answers = [answer for answer in baseline.answers if answer.prompt in prompts[:count]]
        text = baseline.model_copy(update={**lean, "answers": answers}).to_json()
        if _size(text) <= room:
            break
    sampled = f"The smoke Job compares output with the baseline on {count} of its {len(prompts)} prompts, to fit."
    return text, [sampled] if count < len(prompts) else []


def _reachable(prompts: list[Prompt], settings: Settings) -> list[Prompt]:
    """Those that a run could send, in the workload's own mixed order."""
    rounds = [settings.load.requests_at(level) for level in settings.load.concurrency]
    return prompts[: settings.max_rounds * (sum(rounds) if settings.remembers_answers else max(rounds))]


def _embedded_prompts(plan: Plan, load: Load, reachable: list[Prompt], room: int) -> tuple[str, list[str]]:
    """As far as they fit."""
    prompts, one_round = workload_of(plan).prompts, load.requests_at(max(load.concurrency))
    lines = []
    for line in map(_line, reachable):
        if _size(line) <= room:
            lines.append(line)
            room -= _size(line)
    volume = "To keep them out, put the file on a volume and give its absolute path in the pod."
    if not reachable:
        raise SpecrecipeError(
            f"The prompts of {load.workload} seem to hold secrets, which a ConfigMap would show.", volume
        )
    if not lines:
        raise SpecrecipeError(f"No prompt of {load.workload} fits in the smoke Job's ConfigMap.", volume)
    if plan.smoke.workload in BUILT_IN_WORKLOADS:
        return "".join(lines), []
    which = (
        f"all {len(lines)}" if len(lines) == len(prompts) else f"a fixed sample of {len(lines)} of the {len(prompts)}"
    )
    notes = [f"The smoke Job's ConfigMap embeds {which} prompts of {load.workload}, readable in the cluster. {volume}"]
    if len(lines) < min(len(prompts), one_round):
        notes.append(f"Only {len(lines)} prompts fit, fewer than a round's {one_round}, so the Job repeats them.")
    return "".join(lines), notes


def _holds_secret(prompt: Prompt) -> bool:
    return prose_holds_secret(re.sub(r'\\(?:[nrt]|(?="))', " ", _line(prompt)))


def _line(prompt: Prompt) -> str:
    """The shortest row that reads back as the same prompt."""
    content = prompt.messages[0].get("content")
    plain = isinstance(content, str) and content.strip() and prompt.id == Prompt.asking(content).id
    return json.dumps({"prompt": content} if plain else {"body": {"messages": prompt.messages, **prompt.fields}}) + "\n"
