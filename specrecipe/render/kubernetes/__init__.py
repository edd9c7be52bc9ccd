"""A Plan as Kubernetes objects: plain data, one module for each kind."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes import (
    deployment,
    disruption_budget,
    kustomization,
    leader_worker_set,
    monitoring,
    network_policy,
    probe_container,
    route,
    scaled_object,
    service,
)
from specrecipe.render.kubernetes.advice import mirror_list, notes
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.smoke_job import smoke_files, smoke_job_name, smoke_selector

__all__ = ["manifests", "mirror_list", "notes", "server_files", "smoke_job_name", "smoke_selector", "workload_file"]

WORKLOAD_FILES = ("deployment.yaml", "leader-worker-set.yaml")


def workload_file(plan: Plan) -> str:
    return WORKLOAD_FILES[plan.hardware.nodes > 1]


def manifests(plan: Plan) -> dict[str, list[Object]]:
    """The objects of each file."""
    site, files = plan.kubernetes, server_files(plan)
    if site.smoke_job:
        files |= smoke_files(plan)
    if site.smoke_job or site.gate:
        files[probe_container.CODE_FILE] = [probe_container.code_config_map(plan)]
    return files | {kustomization.FILE_NAME: [kustomization.kustomization(files)]}


def server_files(plan: Plan) -> dict[str, list[Object]]:
    """All but the smoke test and the probe's code."""
    site = plan.kubernetes
    workload = (leader_worker_set.leader_worker_set if plan.hardware.nodes > 1 else deployment.deployment)(plan)
    files = {workload_file(plan): [workload], "service.yaml": [service.service(plan)]}
    if site.disruption_budget and (site.replicas > 1 or site.autoscale):
        files["disruption-budget.yaml"] = [disruption_budget.disruption_budget(plan)]
    if site.route:
        files["route.yaml"] = [route.http_route(plan, site.route)]
    if site.network_policy:
        files["network-policy.yaml"] = [network_policy.network_policy(plan, site.network_policy.allow)]
    if site.monitoring or site.keda:
        alerts = [monitoring.prometheus_rule(plan)] if site.monitoring else []
        files["monitoring.yaml"] = [monitoring.pod_monitor(plan), *alerts]
    if site.keda:
        files["autoscaling.yaml"] = [scaled_object.scaled_object(plan, site.keda, workload)]
    return files
