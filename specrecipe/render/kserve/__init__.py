"""Render a Plan for KServe: an LLMInferenceService instead of the Deployment, with the usual other objects."""

from dataclasses import replace

from specrecipe.facts.kserve import DEPLOYMENT_SUFFIX, pod_selector
from specrecipe.plan import Plan
from specrecipe.render import kubernetes
from specrecipe.render.kserve.limits import differences, refuse_what_cannot_run
from specrecipe.render.kserve.llm_service import llm_service
from specrecipe.render.kubernetes import kustomization, scaled_object
from specrecipe.render.kubernetes.metadata import Object


def objects(plan: Plan) -> list[Object]:
    plan = _on_kserve(plan)
    files = kubernetes.manifests(plan)
    del files[kustomization.FILE_NAME]
    (deployment,) = files.pop(kubernetes.workload_file(plan))
    others = [one for listed in files.values() for one in listed]
    for one in others:
        if one["kind"] == scaled_object.KIND:
            one["spec"]["scaleTargetRef"]["name"] += DEPLOYMENT_SUFFIX
    return [llm_service(plan, deployment), *others]


def notes(plan: Plan) -> list[str]:
    return [*kubernetes.notes(_on_kserve(plan)), *differences(plan)]


def _on_kserve(plan: Plan) -> Plan:
    """Give the plan KServe's selector, so that every rendered object selects KServe's pods."""
    refuse_what_cannot_run(plan)
    site = plan.kubernetes.model_copy(update={"selector": pod_selector(plan.name), "smoke_job": False})
    return replace(plan, kubernetes=site)
