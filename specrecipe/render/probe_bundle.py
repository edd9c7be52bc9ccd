"""The files of the smoke test's ConfigMaps: its settings, prompts and a baseline, and the probe's source."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from specrecipe.base.limits import SPEEDUP
from specrecipe.base.result import Result
from specrecipe.base.settings import JOB_FILE, JobSpec
from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only, workload_of
from specrecipe.plan.records import arguments_as_written
from specrecipe.plan.smoke import saved_baseline, smoke_settings
from specrecipe.render.prompt_sample import PromptSample, size_of

# `kubectl apply` keeps the whole object, as JSON, in an annotation of at most 256 KiB.
BUDGET = 240 * 1024
PROMPTS_FILE, _BASELINE_FILE = "prompts.jsonl", "baseline.json"
_KEPT_FOR_NOTES = 4096


@dataclass(frozen=True)
class ProbeBundle:
    """`pod_paths` are read from the pod's volumes rather than from `data`."""

    data: dict[str, str]
    notes: list[str]
    pod_paths: list[str]


def probe_bundle(plan: Plan, baseline: Result | None = None) -> ProbeBundle:
    """`baseline` takes the place of the one that the recipe names."""
    smoke = plan.smoke
    mounted_workload = smoke.workload if in_pod_only(smoke.workload) else None
    mounted_baseline = smoke.baseline if baseline is None and in_pod_only(smoke.baseline) else None
    baseline = None if mounted_baseline else baseline or saved_baseline(plan)
    settings = smoke_settings(plan)
    if not (baseline or mounted_baseline):
        settings = settings.without_limits([SPEEDUP.key], "the Job has no baseline. Name one in smoke.baseline")
    files: dict[str, str] = {}
    notes: list[str] = []
    room = BUDGET - size_of(settings.model_dump_json(indent=2)) - _KEPT_FOR_NOTES
    sample = None if mounted_workload else PromptSample(workload_of(plan), settings)
    if baseline:
        answers = [answer for answer in baseline.answers if not (sample and answer.prompt in sample.withheld)]
        # The floors depend on the prompts, so a whole round of them comes first, if it fits at all.
        share = min(room // 2, max(room - sample.size_of_a_round, room // 8)) if sample else room
        embedded = _lean(baseline.model_copy(update={"answers": answers}), share)
        files[_BASELINE_FILE] = embedded.to_json()
        room -= size_of(files[_BASELINE_FILE])
        count, total = (len({answer.prompt for answer in each.answers}) for each in (embedded, baseline))
        if count < total:
            notes.append(f"The smoke Job compares output with the baseline on {count} of its {total} prompts.")
    if sample:
        files[PROMPTS_FILE], settings, remarks, is_fair = sample.embedded(room)
        notes += remarks
        if baseline and not is_fair:
            files[_BASELINE_FILE] = _without_speed(embedded).to_json()
    if baseline and baseline.answers and not embedded.answers:
        settings = settings.model_copy(update={"skip": [*settings.skip, "unchanged-output"]})
    notes += [f"The smoke Job cannot check {key}: {reason}." for key, reason in settings.unjudged.items()]
    job = JobSpec(
        settings=settings,
        workload=mounted_workload or PROMPTS_FILE,
        baseline=_BASELINE_FILE if baseline else mounted_baseline,
        arguments_as_written=arguments_as_written(plan) if mounted_baseline else None,
        notes=notes,
    )
    files[JOB_FILE] = job.model_dump_json(indent=2) + "\n"
    pod_paths = [path for path in (mounted_workload, mounted_baseline) if path]
    return ProbeBundle(dict(sorted(files.items())), notes, pod_paths)


@cache
def probe_sources() -> dict[str, str]:
    """A ConfigMap has no folders, so `base` and `probe` travel as one package."""
    root = Path(__file__).parents[1]
    paths = sorted([*root.glob("base/*.py"), *root.glob("probe/*.py")])
    return {path.name: path.read_text(encoding="utf-8").replace("from ..base.", "from .") for path in paths}


def _lean(baseline: Result, room: int) -> Result:
    """Only what a comparison reads, with the answers to as many prompts as fit."""
    levels = [level.model_copy(update={"samples": []}) for level in baseline.levels]
    server = baseline.server and baseline.server.model_copy(update={"url": ""})
    lean = {"levels": levels, "checks": baseline.problems, "server": server, "started_at": None}
    prompts = sorted({answer.prompt for answer in baseline.answers})
    for count in range(len(prompts), -1, -1):
        answers = [answer for answer in baseline.answers if answer.prompt in prompts[:count]]
        embedded = baseline.model_copy(update={**lean, "answers": answers})
        if size_of(embedded.to_json()) <= room:
            break
    return embedded


def _without_speed(baseline: Result) -> Result:
    """A speedup over other prompts would mislead."""
    levels = [level.model_copy(update={"tokens_per_second": None}) for level in baseline.levels]
    return baseline.model_copy(update={"levels": levels})
