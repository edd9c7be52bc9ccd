"""The Service that clients reach the pods by."""

from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.metadata import stated_metadata
from specrecipe.sources.manifests.nodes import drop_empty, mapping, mappings, new_mapping, place_in
from specrecipe.sources.manifests.selection import services_of, target_of
from specrecipe.sources.manifests.tidy import tidied
from specrecipe.sources.manifests.workload import is_from_a_cluster, name_of, title_of


def main_service(draft: Draft) -> MappingNode | None:
    def preference(service: MappingNode) -> tuple[bool, ...]:
        has_an_address = value_at(service, ("spec", "clusterIP")) != "None"
        reaches_vllm = bool(_ports_to_vllm(draft, mappings(service, "spec", "ports")))
        return has_an_address, reaches_vllm, name_of(service) == draft.invocation.name

    return max(services_of(draft.workload), key=preference, default=None)


def _ports_to_vllm(draft: Draft, ports: list[MappingNode]) -> list[MappingNode]:
    return [port for port in ports if target_of(port, draft.workload.template) == str(draft.port)]


def take_service(draft: Draft, service: MappingNode) -> MappingNode:
    """Returns the patch for the Service."""
    name, place = name_of(service), place_in(service.get("metadata"), "name")
    if name and name != draft.invocation.name and not draft.offer("service.name", name, place):
        draft.notes.append(f"{title_of(service)} does not have a valid Service name. Set kubernetes.service.name.")
    spec = tidied(mapping(service, "spec"), "ServiceSpec", draft.notes)
    spec.pop("selector", None)
    if spec.pop("publishNotReadyAddresses", None):
        draft.notes.append(f"Left out publishNotReadyAddresses of {title_of(service)}: only ready pods get traffic.")
    if is_from_a_cluster(service):
        spec.pop("clusterIPs", None)
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
    _take_ports(draft, spec)
    patch = new_mapping(metadata=stated_metadata(service, title_of(service), draft.notes), spec=spec)
    drop_empty(patch, "metadata", "spec")
    return patch


def _take_ports(draft: Draft, spec: MappingNode) -> None:
    """Targets become numbers, which the old pods and the new ones both answer to."""
    if not (ports := mappings(spec, "ports")):
        return
    main = (_ports_to_vllm(draft, ports) or ports)[0]
    for port in ports:
        target = target_of(port, draft.workload.template)
        port["targetPort"] = int(target) if target.isdecimal() else target
    if main["port"] != draft.port:
        draft.set("service.port", main["port"], place_in(main, "port"))
    if main["targetPort"] == draft.port:
        del main["targetPort"]
    # Proxies match a Service's ports to its endpoints by name, so naming an unnamed port would interrupt traffic.
    main.setdefault("name", None)
