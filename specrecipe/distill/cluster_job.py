"""A Kubernetes Job that distills on the recipe's GPUs, and the ConfigMap with its recipe. Nothing here needs torch."""

import posixpath
from pathlib import PurePosixPath
from typing import Any

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.distill.advice import cautions
from specrecipe.distill.kinds import longest_response, method_to_train
from specrecipe.lint.suppression import Suppression, suppressions_for
from specrecipe.plan import Plan, build_plan
from specrecipe.probe.client import server_root
from specrecipe.recipe.gpus import GIB
from specrecipe.recipe.sections.kubernetes_names import AITER_COPIER, SERVER_CONTAINER
from specrecipe.render.kubernetes.container import container_named, literal, mount
from specrecipe.render.kubernetes.metadata import (
    Object,
    apart_from_servers,
    derived_name,
    digest,
    labels,
    new_object,
    present,
    selector,
)
from specrecipe.render.kubernetes.server_template import without_gate
from specrecipe.render.kubernetes.smoke_job import IGNORE_DISRUPTIONS
from specrecipe.render.orphans import kubectl_in
from specrecipe.yaml_text import yaml_text

WORK_PATH, RECIPE_PATH, RECIPE_FILE = PurePosixPath("/distill"), PurePosixPath("/opt/distill"), "recipe.yaml"
_COMPONENT = "distill"
_SECONDS_TO_SAVE = 300
_KEPT_OF_A_SERVER = ("env", "envFrom", "resources", "securityContext", "terminationMessagePolicy", "volumeMounts")
_SMOKE_KEYS = {"request", "max_tokens", "concurrency", "stall_timeout"}


def job_objects(plan: Plan, out: PurePosixPath | None, url: str | None) -> list[Object]:
    """They are named after their content, since a Job cannot be changed."""
    # Both refuse what the pod would.
    method_to_train(plan)
    longest_response(plan)
    _check_settings(plan)
    arguments = ["--out", str(_output_in_pod(plan, out)), *(("--url", server_root(url)) if url else ())]
    recipe = _recipe_text(plan)
    name = derived_name(plan.name, f"{_COMPONENT}-{digest([recipe, _template(plan, '', arguments)])}")
    own, template = selector(plan.name, _COMPONENT), _template(plan, name, arguments)
    _check_paths(plan, template["spec"]["containers"][0])
    config_map = new_object(plan, "v1", "ConfigMap", name, own) | {"immutable": True, "data": {RECIPE_FILE: recipe}}
    # A run that failed would fail again. A pod that was preempted or drained is replaced, and resumes.
    spec = {"backoffLimit": 0, "podFailurePolicy": IGNORE_DISRUPTIONS, "template": template}
    return [config_map, new_object(plan, "batch/v1", "Job", name, own) | {"spec": spec}]


def job_notes(plan: Plan, job: Object, out: PurePosixPath | None, url: str | None) -> list[str]:
    notes, site = cautions(plan, _rank_count(plan)), plan.kubernetes
    if url and site.network_policy:
        notes.append("To let the Job reach the server, allow its pod in kubernetes.network_policy.")
    if not site.cache.claim and plan.target.from_hub:
        notes.append("Each new pod downloads the target again, unless you set kubernetes.cache.claim.")
    folder = _output_in_pod(plan, out).relative_to(WORK_PATH)
    return [
        *notes,
        f"The drafter goes to the folder {folder} of the claim {plan.recipe.distill.job.claim}. Follow the Job with: "
        f"{kubectl_in(site.namespace)} logs -f job/{job['metadata']['name']}",
    ]


def _output_in_pod(plan: Plan, out: PurePosixPath | None) -> PurePosixPath:
    place = WORK_PATH / (out or plan.name)
    if WORK_PATH not in place.parents or ".." in place.parts:
        raise UsageError(f"The Job would lose {out}, which is not on its claim.", f"Name a folder under {WORK_PATH}.")
    return place


def _rank_count(plan: Plan) -> int:
    return plan.recipe.distill.job.gpus or plan.gpus_per_node or 1


def _check_settings(plan: Plan) -> None:
    job, facts = plan.recipe.distill.job, plan.target.facts
    if not job.image:
        raise SpecrecipeError(
            "The Job needs an image with PyTorch and specrecipe.",
            "Build one as docs/how-to/train-a-drafter.md shows, and name it in distill.job.image.",
        )
    if not job.claim:
        raise SpecrecipeError(
            "The Job needs a volume that keeps its checkpoints and its result.",
            "Name a PersistentVolumeClaim in distill.job.claim.",
        )
    size = (facts.weight_bytes or facts.counted_bytes or 0) if facts else 0
    if plan.gpu and size > plan.gpu.memory_bytes:
        raise SpecrecipeError(
            f"Each GPU needs a whole copy of {plan.target.name}, which takes at least {size / GIB:.0f} GiB. "
            f"An {plan.gpu.name} has {plan.gpu.memory_bytes // GIB} GiB.",
            "Train on a larger GPU, or with a tool that takes the hidden states from a running vLLM.",
        )


def _check_paths(plan: Plan, container: Object) -> None:
    settings, drafter = plan.recipe.distill, None if plan.recipe.distill.new_drafter else plan.speculator.drafter
    workloads = (settings.workload or plan.smoke.workload, settings.general_workload)
    paths = [path for path in workloads if path and path not in BUILT_IN_WORKLOADS]
    paths += [model.name for model in (plan.target, drafter) if model and model.is_folder]
    paths += [path for path in plan.beside_its_recipe().files_in_flags.values() if not path.startswith("/")]
    for path in paths:
        if not any(
            PurePosixPath(posixpath.normpath(path)).is_relative_to(each["mountPath"])
            for each in container["volumeMounts"]
        ):
            raise SpecrecipeError(
                f"The Job's pod cannot see {path}.",
                f"Copy it to the claim {settings.job.claim}, and give its path in the pod, such as "
                f"{WORK_PATH / PurePosixPath(path).name}. A --site file can hold that path.",
            )


def _recipe_text(plan: Plan) -> str:
    """One file, with the lock's revisions and lint's suppressions, since the pod has no base, site file or lock."""
    recipe: dict[str, Any] = plan.recipe.model_dump(
        mode="json",
        exclude_unset=True,
        exclude_none=True,
        exclude={"extends": True, "kubernetes": True, "tune": True, "smoke": True, "distill": {"job"}},
    )
    recipe["smoke"] = plan.smoke.model_dump(mode="json", exclude_unset=True, include=_SMOKE_KEYS)
    recipe["distill"] = {"workload": plan.smoke.workload} | recipe.get("distill", {})
    for section, model in (("target", plan.target), ("speculation", plan.speculator.named)):
        recipe[section] |= present({"revision": model and model.revision})
    rules = sorted({each.rule for each in suppressions_for(plan.loaded) if isinstance(each, Suppression)})
    return "".join(f"# specrecipe: ignore[{rule}] as in the recipe\n" for rule in rules) + yaml_text([recipe])


def _template(plan: Plan, config_map: str, arguments: list[str]) -> Object:
    """A server's pod, with the site's placement, volumes, secrets and patch, that runs torchrun instead of vLLM."""
    job, ranks = plan.recipe.distill.job, _rank_count(plan)
    hardware = {"tensor_parallel": 1, "pipeline_parallel": 1, "data_parallel": ranks, "nodes": 1}
    work = {"claim": job.claim, "path": str(WORK_PATH), "read_only": False}
    changed = plan.loaded.changed({"hardware": hardware, "kubernetes": {"volumes": {"distill-job": work}}})
    template = without_gate(build_plan(changed, plan.workdir))
    spec, server = template["spec"], container_named(template["spec"], SERVER_CONTAINER)
    volume, recipe_mount = mount("distill-recipe", str(RECIPE_PATH), {"configMap": {"name": config_map}}, readOnly=True)
    container = {
        "name": _COMPONENT,
        "image": job.image,
        "command": ["torchrun", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"],
        "args": ["-m", "specrecipe", "distill", str(RECIPE_PATH / RECIPE_FILE), *map(literal, arguments)],
        **{key: server[key] for key in _KEPT_OF_A_SERVER if key in server},
    }
    container["env"].append({"name": "TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "value": str(_SECONDS_TO_SAVE)})
    container["volumeMounts"].append(recipe_mount)
    spec |= {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": _SECONDS_TO_SAVE,
        "initContainers": [each for each in spec.get("initContainers", ()) if each["name"] != AITER_COPIER],
        # A sidecar among the containers would keep the Job from ever completing.
        "containers": [container],
        "volumes": [*spec["volumes"], volume],
    }
    spec.pop("readinessGates", None)
    pod_labels = template["metadata"].get("labels", {}) | labels(plan, selector(plan.name, _COMPONENT))
    return {"metadata": template["metadata"] | {"labels": apart_from_servers(plan, pod_labels)}, "spec": present(spec)}
