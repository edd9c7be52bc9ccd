"""The `kubernetes` section for a workload. Its patches hold every field without a recipe key, even rendered ones."""

from typing import Any, NamedTuple

from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.source import MappingNode
from specrecipe.sources.commands import listed
from specrecipe.sources.host import LOOPBACK
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.manifests.draft import Draft, fits
from specrecipe.sources.manifests.host import PROBES
from specrecipe.sources.manifests.labels import take_labels, take_selector
from specrecipe.sources.manifests.metadata import stated_metadata
from specrecipe.sources.manifests.names import rename_containers, rename_ports
from specrecipe.sources.manifests.nodes import mapping, mappings, place_in
from specrecipe.sources.manifests.pod_settings import drop_what_only_one_pod_has, take_access, take_placement
from specrecipe.sources.manifests.rendered import take_what_render_added
from specrecipe.sources.manifests.resources import take_resources
from specrecipe.sources.manifests.rollout import take_rollout
from specrecipe.sources.manifests.secrets import leave_out_secrets, refer_to_secrets
from specrecipe.sources.manifests.selection import services_of, target_of
from specrecipe.sources.manifests.service import main_service, take_service
from specrecipe.sources.manifests.variables import take_variables
from specrecipe.sources.manifests.volumes import take_volumes
from specrecipe.sources.manifests.workload import LiveWorkload, title_of


class Live(NamedTuple):
    """What the recipe takes over."""

    workload: LiveWorkload
    service: MappingNode | None
    pod_patch: MappingNode
    service_patch: MappingNode


def take_over(workload: LiveWorkload, invocation: Invocation, arguments: MappingNode) -> Live:
    """Fills in the invocation's `kubernetes` keys, and removes the variables and flags that those keys replace."""
    draft = Draft(workload, invocation, _port(workload, arguments.pop("port", None), invocation.notes))
    draft.offer("port", draft.port, place_in(arguments, "port"))
    if arguments.get("host") in LOOPBACK:
        draft.notes.append(
            "vLLM listened only on loopback. It will listen on the pod's address, so clients can bypass any proxy in "
            "the pod."
        )
    if arguments.get("host") == "::":
        draft.notes.append("vLLM listened on IPv6 too. It will listen only on IPv4, unless an overlay changes --host.")
    metadata = mapping(workload.whole, "metadata")
    draft.set("namespace", metadata.get("namespace"), place_in(metadata, "namespace"))
    draft.metadata = stated_metadata(workload.template, "the pod", draft.notes)
    service = main_service(draft)
    take_labels(draft, take_selector(draft, service))
    take_rollout(draft)
    service_patch = take_service(draft, service) if service else MappingNode()
    _take_pod(draft)
    pod_patch = draft.pod_patch()
    leave_out_secrets(pod_patch["spec"], draft.notes, ("spec",), invocation.plain_secrets)
    if others := [title_of(one) for one in workload.others if one is not service]:
        draft.notes.append(f"Other objects were not imported: {listed(others)}.")
    return Live(workload, service, pod_patch, service_patch)


def _take_pod(draft: Draft) -> None:
    if draft.workload.kind == "Pod":
        drop_what_only_one_pod_has(draft)
    if draft.workload.is_rendered:
        take_what_render_added(draft)
    rename_containers(draft)
    rename_ports(draft)
    refer_to_secrets(draft)
    take_variables(draft)
    take_volumes(draft)
    take_resources(draft)
    take_placement(draft)
    take_access(draft)


def _port(workload: LiveWorkload, flag: Any, notes: list[str]) -> int:
    if flag is None:
        return Kubernetes().port
    container = workload.container
    probed = (mapping(container, probe, handler) for probe in PROBES for handler in ("httpGet", "tcpSocket"))
    served = (port for service in services_of(workload) for port in mappings(service, "spec", "ports"))
    declared = [target_of(port, workload.template) for port in (*probed, *served)]
    declared += [str(port.get("containerPort")) for port in mappings(container, "ports")]
    port = next(Kubernetes(port=one).port for one in (flag, *declared, Kubernetes().port) if fits("port", one))
    if str(port) != flag:
        notes.append(f"The manifest does not give --port as a number, so the recipe has {port}. Check it.")
    return port


def with_patches(section: dict[str, Any], pod_patch: MappingNode, service_patch: MappingNode) -> dict[str, Any]:
    """The section with these patches, and with its keys in the order of the recipe format."""
    service = {key: value for key, value in (section.get("service", {}) | {"patch": service_patch}).items() if value}
    whole = section | {"service": service, "pod_patch": pod_patch}
    return {key: whole[key] for key in Kubernetes.model_fields if whole.get(key) or whole.get(key) is False}
