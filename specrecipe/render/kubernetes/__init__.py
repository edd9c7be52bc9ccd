"""A Plan as Kubernetes objects: plain data, one module for each kind."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes import (
    deployment,
    disruption_budget,
    kustomization,
    leader_worker_set,
    monitoring,
    network_policy,
    service,
)
from specrecipe.render.kubernetes.advice import mirror_list, notes
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.smoke_job import smoke_job_name, smoke_objects, smoke_selector

__all__ = ["manifests", "mirror_list", "notes", "smoke_job_name", "smoke_selector"]


def manifests(plan: Plan) -> dict[str, list[Object]]:
    """The objects of each file."""
    site = plan.kubernetes
    if plan.hardware.nodes > 1:
        files = {"leader-worker-set.yaml": [leader_worker_set.leader_worker_set(plan)]}
    else:
        files = {"deployment.yaml": [deployment.deployment(plan)]}
    files["service.yaml"] = [service.service(plan)]
    if site.replicas > 1:
        files["disruption-budget.yaml"] = [disruption_budget.disruption_budget(plan)]
    if site.network_policy:
        files["network-policy.yaml"] = [network_policy.network_policy(plan, site.network_policy.allow)]
    if site.monitoring:
        files["monitoring.yaml"] = [monitoring.pod_monitor(plan), monitoring.prometheus_rule(plan)]
    files["smoke-job.yaml"] = smoke_objects(plan)
    return files | {kustomization.FILE_NAME: [kustomization.kustomization(files)]}
