"""What the author of an object meant: its values in Kubernetes' types, without the API server's defaults."""

from typing import Any

from specrecipe.recipe.kubernetes_types import FieldType, is_list, is_mapping, merge_key, type_under
from specrecipe.recipe.patches import typed
from specrecipe.recipe.source import Location, MappingNode, Route, SequenceNode, dotted
from specrecipe.recipe.values import Invalid
from specrecipe.sources.manifests.nodes import new_mapping, place_in, place_of

_FILE_MODE = {"defaultMode": 0o644}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "enableServiceLinks": True,
        "preemptionPolicy": "PreemptLowerPriority",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "serviceAccount": "default",
        "serviceAccountName": "default",
        "terminationGracePeriodSeconds": 30,
    },
    "Container": {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
    "ContainerPort": {"protocol": "TCP"},
    "Probe": {
        "failureThreshold": 3,
        "initialDelaySeconds": 0,
        "periodSeconds": 10,
        "successThreshold": 1,
        "timeoutSeconds": 1,
    },
    "HTTPGetAction": {"scheme": "HTTP"},
    "GRPCAction": {"service": ""},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "ResourceFieldSelector": {"divisor": "0"},
    "VolumeMount": {"readOnly": False},
    "ConfigMapVolumeSource": _FILE_MODE,
    "DownwardAPIVolumeSource": _FILE_MODE,
    "ProjectedVolumeSource": _FILE_MODE,
    "SecretVolumeSource": _FILE_MODE,
    "HostPathVolumeSource": {"type": ""},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "PersistentVolumeClaimVolumeSource": {"readOnly": False},
    "ServicePort": {"protocol": "TCP"},
    "ServiceSpec": {
        "allocateLoadBalancerNodePorts": True,
        "externalTrafficPolicy": "Cluster",
        "internalTrafficPolicy": "Cluster",
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "publishNotReadyAddresses": False,
        "sessionAffinity": "None",
        "type": "ClusterIP",
    },
}
_MEANINGFUL_WHEN_EMPTY = ("VolumeSource", "LabelSelector")


def tidied(value: Any, kind: FieldType, notes: list[str], at: Route = ()) -> MappingNode:
    """A copy of a mapping of this type. What a patch could not hold is left out, with a note."""
    node = new_mapping(place_of(value))
    for key, item in value.items() if isinstance(value, dict) else ():
        below = type_under(kind, key)
        tidy = _value(item, below, notes, (*at, key))
        says_nothing = tidy in (None, []) or (tidy == {} and not str(below).endswith(_MEANINGFUL_WHEN_EMPTY))
        if not (says_nothing or key.startswith("$") or tidy == _default(value, kind, key)):
            node.put(key, tidy, place_in(value, key))
    return node


def _default(holder: dict[str, Any], kind: FieldType, key: str) -> Any:
    if key == "imagePullPolicy":
        name = str(holder.get("image")).rpartition("/")[2]
        return "Always" if ":" not in name or name.endswith(":latest") else "IfNotPresent"
    return _DEFAULTS.get(str(kind), {}).get(key)


def _value(value: Any, kind: FieldType, notes: list[str], at: Route) -> Any:
    if isinstance(value, dict) and is_mapping(kind):
        return tidied(value, kind, notes, at)
    if isinstance(value, list) and is_list(kind):
        return _list(value, kind, notes, at)
    try:
        return typed(value, kind)
    except Invalid:
        notes.append(f"Left out {dotted(at)}, which is not what Kubernetes expects there.")
        return None


def _list(items: list[Any], kind: FieldType, notes: list[str], at: Route) -> SequenceNode:
    """If two items have the same merge key, the last is kept, as Kubernetes does for variables with the same name."""
    key = merge_key(kind)
    kept: dict[Any, tuple[Any, Location | None]] = {}
    for index, item in enumerate(items):
        if (tidy := _value(item, kind["list"], notes, (*at, index))) is None:
            continue
        identity = tidy.get(key) if key else index
        if identity is None:
            notes.append(f"Left out {dotted((*at, index))}, which has no {key}.")
            continue
        if kept.pop(identity, None):
            notes.append(f"Several items in {dotted(at)} have the {key} {identity}, so only the last is kept.")
        kept[identity] = tidy, place_in(items, index)
    sequence = SequenceNode()
    sequence.extend(tidy for tidy, _ in kept.values())
    sequence.places = {index: place for index, (_, place) in enumerate(kept.values()) if place}
    return sequence
