"""What changes in the cluster when the rendered manifests are applied over the imported ones."""

from collections.abc import Iterator

from specrecipe.author.shortening import rendered_workload
from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import CACHE_PATH, SHARED_MEMORY_PATH
from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.render.kubernetes import workload_file
from specrecipe.render.kubernetes.metadata import Object, http_selector
from specrecipe.sources.commands import listed
from specrecipe.sources.manifests.host import PROBES, gpus_asked
from specrecipe.sources.manifests.metadata import LAST_APPLIED, stated_metadata
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.manifests.pod_settings import NODE_TERMS
from specrecipe.sources.manifests.section import Live
from specrecipe.sources.manifests.selection import selector_of, services_of, target_of
from specrecipe.sources.manifests.workload import TEMPLATES, LiveWorkload, is_from_a_cluster, texts, title_of

_GUIDE = "docs/how-to/take-over-a-deployment.md"


def adoption_notes(live: Live, plan: Plan) -> list[str]:
    rendered, template = rendered_workload(plan)
    return [
        *_of_the_pod(live.workload, plan, template),
        *_of_the_labels(live.workload, rendered, template),
        *_of_the_rollout(live.workload, plan, rendered),
        *_of_the_service(live, plan),
        *_of_other_services(live, template),
    ]


def _of_the_pod(workload: LiveWorkload, plan: Plan, template: MappingNode) -> Iterator[str]:
    pod = mapping(template, "spec")
    if (asked := list(gpus_asked(workload.container).values())) and asked != [str(plan.gpus_per_node)]:
        yield f"The pod asked for {asked[0]} GPUs. It will ask for the {plan.gpus_per_node} that its flags use."
    if workload.is_rendered:
        return
    if additions := list(_additions(workload, plan, pod)):
        yield f"Render adds to the pod: {'; '.join(additions)}."
    if value_at(pod, NODE_TERMS) and not value_at(workload.template, ("spec", *NODE_TERMS)):
        yield (
            "The pod will ask for its GPU by the labels of AMD's node labeller. "
            "Without that labeller, set kubernetes.placement.match_device_id: false."
        )
    if pod.get("terminationGracePeriodSeconds", 0) < plan.pod.drain_seconds:
        yield (
            f"The pod's grace period is kept, but it is shorter than the {plan.pod.drain_seconds} s that vLLM gets to "
            "finish its requests."
        )
    if not plan.runtime.image.is_official:
        yield (
            f"The pod starts `vllm serve` instead of the image's entrypoint, with its caches under {CACHE_PATH}. "
            "If the image holds the weights, point HF_HOME in vllm.env at them."
        )
    if "envFrom" in workload.container:
        yield "The variables from envFrom were not imported. Those that render sets, such as HF_HOME, override them."
    yield "Set kubernetes.gate: true to keep each new pod out of the Service until it has passed a smoke test."


def _additions(workload: LiveWorkload, plan: Plan, pod: MappingNode) -> Iterator[str]:
    theirs, server = workload.container, pod["containers"][0]
    asked = {*mapping(theirs, "resources", "requests"), *mapping(theirs, "resources", "limits")}
    mounted = {str(mount.get("mountPath")).rstrip("/") for mount in mappings(theirs, "volumeMounts")}
    yield from (f"a {name} request of {plan.pod.requests[name]}" for name in ("cpu", "memory") if name not in asked)
    if plan.gpus_per_node and not gpus_asked(theirs):
        yield (
            f"a request for {plan.gpus_per_node} of {plan.kubernetes.placement.gpu_resource}, which it did not "
            "request before"
        )
    if SHARED_MEMORY_PATH not in mounted:
        yield f"{plan.kubernetes.resources.shared_memory} of shared memory"
    if CACHE_PATH not in mounted:
        yield f"an emptyDir at {CACHE_PATH} for caches"
    if probes := [probe for probe in PROBES if probe in server and probe not in theirs]:
        yield f"a {', a '.join(probes)}"
    grace = pod.get("terminationGracePeriodSeconds")
    if str(grace) != value_at(workload.template, ("spec", "terminationGracePeriodSeconds")):
        yield f"a grace period of {grace} s"
    for field in ("automountServiceAccountToken", "enableServiceLinks"):
        if pod.get(field) is False and value_at(workload.template, ("spec", field)) != "false":
            yield f"{field}: false"


def _of_the_labels(workload: LiveWorkload, rendered: Object, template: MappingNode) -> Iterator[str]:
    def lost(before: MappingNode, after: Object) -> str:
        stated, kept = texts(stated_metadata(before, "", []), "labels"), after["metadata"]["labels"]
        return listed([key for key, value in stated.items() if kept.get(key) != value])

    if keys := lost(workload.template, template):
        yield f"These labels of the pods cannot be kept, so check what selects by them: {keys}."
    if workload.kind != "Pod" and (keys := lost(workload.whole, rendered)):
        yield f"These labels of {workload.title} itself are not kept: {keys}."


def _of_the_rollout(workload: LiveWorkload, plan: Plan, rendered: Object) -> Iterator[str]:
    site, title = plan.kubernetes, f"{rendered['kind']} {rendered['metadata']['name']}"
    if title != workload.title:
        yield (
            f"Render writes {title}, a new object that needs GPUs of its own. "
            f"Delete {workload.title} once the new pods are ready."
        )
        return
    if workload.is_rendered:
        return
    if site.rollout == "surge":
        yield "The rollout starts one new pod before it stops an old one, so it waits until a server's GPUs are spare."
    elif site.replicas == 1:
        yield "As before, the only pod stops before its successor starts. kubernetes.rollout: surge avoids that outage."
    else:
        yield "The rollout stops one old pod at a time, and then starts its successor."
    if site.disruption_budget and (site.replicas > 1 or site.autoscale):
        yield (
            "If a PodDisruptionBudget covers these pods, set kubernetes.disruption_budget: false. Two budgets block a "
            "node drain."
        )
    if is_from_a_cluster(workload.whole) and LAST_APPLIED not in mapping(workload.whole, "metadata", "annotations"):
        yield (
            f"`kubectl apply` did not create {title}, so it would merge the old pod into the new one, "
            f"and keep its containers and volumes. First take the step under {_GUIDE}."
        )


def _of_the_service(live: Live, plan: Plan) -> Iterator[str]:
    workload, selector = live.workload, http_selector(plan)
    if not live.service:
        if workload.kind not in TEMPLATES:
            yield f"Render writes a Service called {plan.name}. The platform's own Service and routes do not reach it."
        elif not workload.is_rendered:
            yield (
                f"No Service in the input selects these pods. A live Service called {plan.name} would be overwritten, "
                f"and its port would become {plan.kubernetes.port}. Import both: "
                f"kubectl get {workload.kind.lower()}/{workload.name or 'NAME'} service/NAME -o yaml"
            )
    elif not (plan.kubernetes.selector or workload.is_rendered):
        yield (
            f"The selector of {title_of(live.service)} cannot be kept, so it has no endpoints until a new pod is "
            f"ready. To avoid that outage, apply {workload_file(plan)} first, and the rest once its pods are ready."
        )
    elif (old := selector_of(live.service)) != selector:
        yield (
            f"{title_of(live.service)} selects by {listed(list(old))}, and will select by {listed(list(selector))}. "
            "These pods stay in it, but those of another workload may leave or join."
        )


def _of_other_services(live: Live, template: MappingNode) -> Iterator[str]:
    for service in services_of(live.workload):
        if service is live.service:
            continue
        ports = mappings(service, "spec", "ports")
        if not selector_of(service).items() <= texts(template, "metadata", "labels").items():
            yield f"{title_of(service)} will lose its endpoints, since the new pods lack its labels. Change it first."
        elif moved := [port for port in ports if target_of(port, template) != target_of(port, live.workload.template)]:
            numbers = listed([target_of(port, live.workload.template) for port in moved])
            yield f"{title_of(service)} will lose its endpoints when a port is renamed. First make it target {numbers}."
