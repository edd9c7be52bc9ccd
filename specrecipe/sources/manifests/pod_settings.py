"""Where the pod may run, and with which rights."""

from typing import Any

from specrecipe.recipe.sections.kubernetes_names import GPU_RESOURCE
from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.host import gpus_asked
from specrecipe.sources.manifests.nodes import drop_empty, mapping, mappings, new_mapping, place_in, set_items

NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
_DEVICE_ID_LABEL = "amd.com/gpu.device-id"
_GIVEN_TO_EVERY_POD = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]


def drop_what_only_one_pod_has(draft: Draft) -> None:
    """A live Pod has fields that admission and the scheduler added, and may have some that suit only a one-off run."""
    pod = draft.pod
    pod.pop("priority", None)
    fields = ("nodeName", "hostname", "subdomain", "restartPolicy", "activeDeadlineSeconds", "ephemeralContainers")
    if dropped := [field for field in fields if pod.pop(field, None)]:
        draft.notes.append(f"Left out the fields that apply only to a single pod: {', '.join(dropped)}.")
    set_items(pod, "tolerations", (one for one in mappings(pod, "tolerations") if one not in _GIVEN_TO_EVERY_POD))
    for holder, key in ((pod, "volumes"), *((container, "volumeMounts") for container in draft.containers)):
        items = mappings(holder, key)
        set_items(holder, key, (one for one in items if not one.get("name", "").startswith("kube-api-access-")))


def take_placement(draft: Draft) -> None:
    draft.move("placement.node_selector", draft.pod, "nodeSelector")
    _take_tolerations(draft)
    terms = mappings(draft.pod, *NODE_TERMS)
    names_devices = terms and all(_DEVICE_ID_LABEL in str(term) for term in terms)
    was_turned_off = draft.workload.is_rendered and gpus_asked(draft.workload.container)
    if (terms or was_turned_off) and not names_devices:
        draft.set("placement.match_device_id", False, place_in(draft.pod, "affinity"))


def _take_tolerations(draft: Draft) -> None:
    resource = value_at(draft.invocation.kubernetes, ("placement", "gpu_resource")) or GPU_RESOURCE
    ours = [
        new_mapping(key=key, operator="Exists", effect="NoSchedule") for key in dict.fromkeys([GPU_RESOURCE, resource])
    ]
    theirs = [one for one in mappings(draft.pod, "tolerations") if one not in ours]
    if draft.offer("placement.tolerations", list(map(_as_key, theirs)), place_in(draft.pod, "tolerations")):
        draft.pod.pop("tolerations", None)
    else:
        set_items(draft.pod, "tolerations", [*ours, *theirs])


def _as_key(toleration: MappingNode) -> dict[str, Any]:
    """Without a value, Kubernetes' default operator is Equal, and the recipe's is Exists."""
    return dict(toleration) if "value" in toleration else {"operator": "Equal", **toleration}


def take_access(draft: Draft) -> None:
    pod, context = draft.pod, mapping(draft.pod, "securityContext")
    names = [one["name"] for one in mappings(pod, "imagePullSecrets")]
    if draft.offer("secrets.image_pull", names, place_in(pod, "imagePullSecrets")):
        pod.pop("imagePullSecrets", None)
    if account := pod.pop("serviceAccount", None):
        pod.setdefault("serviceAccountName", account)
    if "serviceAccountName" in pod:
        pod.setdefault("automountServiceAccountToken", None)  # the service account still decides
    if _has_the_vendors_privileges(draft):
        draft.set("security.profile", "vendor", place_in(pod, "hostIPC"))
    draft.move("security.groups", context, "supplementalGroups")
    drop_empty(pod, "securityContext")


def _has_the_vendors_privileges(draft: Draft) -> bool:
    def is_unconfined(holder: MappingNode) -> bool:
        return bool(value_at(holder, ("securityContext", "seccompProfile", "type")) == "Unconfined")

    may_trace = "SYS_PTRACE" in (value_at(draft.server, ("securityContext", "capabilities", "add")) or ())
    all_unconfined = is_unconfined(draft.pod) or all(map(is_unconfined, draft.containers))
    return bool(draft.pod.get("hostIPC") and may_trace and all_unconfined)
