"""Notes to print with the manifests, and the list of what a cluster without internet access must mirror."""

from collections.abc import Iterator

from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only
from specrecipe.render.gate_bundle import gate_bundle
from specrecipe.render.kubernetes.probe_container import mounts_holding
from specrecipe.render.kubernetes.route import GATEWAY_LABEL
from specrecipe.render.kubernetes.server_template import without_gate
from specrecipe.render.probe_bundle import probe_bundle


def notes(plan: Plan) -> list[str]:
    site = plan.kubernetes
    return [
        *_unseen_folders(plan),
        *_unseen_files(plan),
        *_demands_on_the_cluster(plan),
        *(gate_bundle(plan).notes if site.gate else ()),
        *(probe_bundle(plan).notes if site.smoke_job else ()),
    ]


def mirror_list(plan: Plan) -> list[str]:
    """`image SOURCE DESTINATION` and `model ID REVISION`. A model that nothing pins is listed at main."""
    models = [f"model {model.name} {model.revision or 'main'}" for model in plan.models if model.from_hub]
    return [f"image {plan.image} {plan.pod.image}", *models]


def local_folders(plan: Plan) -> list[str]:
    """The model folders with a relative path, which no pod can see."""
    return [model for model in _folders(plan) if not model.startswith("/")]


def _folders(plan: Plan) -> list[str]:
    return [model.name for model in plan.models if model.is_folder]


def _unseen_folders(plan: Plan) -> Iterator[str]:
    server = without_gate(plan)["spec"]
    for path in filter(in_pod_only, (plan.smoke.workload, plan.smoke.baseline)):
        if path and not mounts_holding(server, [path]):
            yield f"No volume of the pod holds {path}, so the Job may fail, and the gate checks no floor without it."
    for folder in _folders(plan):
        if folder in local_folders(plan):
            yield (
                f"A pod cannot see the folder {folder}. To deploy it, copy it to a claim, mount that with "
                "kubernetes.volumes, and name the folder by its path in the pod."
            )
        elif not mounts_holding(server, [folder]):
            yield f"No volume of the pod holds {folder}, so the image or an overlay must provide it."


def _unseen_files(plan: Plan) -> Iterator[str]:
    for flag, value in plan.files_in_flags.items():
        if not value.startswith("/"):
            yield (
                f"A pod cannot see {value}, which {flag} names. Put it on a claim in kubernetes.volumes, "
                "and give its path in the pod."
            )


def _demands_on_the_cluster(plan: Plan) -> Iterator[str]:
    site = plan.kubernetes
    if plan.hardware.nodes > 1:
        yield "A server that spans nodes needs the LeaderWorkerSet controller in the cluster."
    if site.security.profile == "vendor":
        yield "The vendor security profile needs a namespace at the privileged Pod Security level."
    if site.keda:
        yield f"kubernetes.autoscale needs KEDA, and a Prometheus Operator's server at {site.keda.prometheus}."
    if (site.monitoring or site.keda) and site.network_policy:
        yield "kubernetes.network_policy must allow Prometheus, or Prometheus cannot scrape the pods."
    if site.route and site.network_policy:
        yield (
            f"The NetworkPolicy admits the Gateway's pods by the label {GATEWAY_LABEL}, or by Envoy Gateway's. "
            "If yours have neither, list them in kubernetes.network_policy.allow."
        )
    if site.monitoring and not site.alerts.runbook_url:
        yield "The alerts link to docs/alerts.md. Give its full address in kubernetes.alerts.runbook_url."
    if plan.pod.scheme == "https" and site.smoke_job:
        yield "The smoke Job reaches each pod by address, so it cannot verify the certificate in ssl-certfile."
