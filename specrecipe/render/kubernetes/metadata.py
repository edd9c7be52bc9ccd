"""Names and labels, which tie the objects together."""

import hashlib
import json
from typing import Any

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import INSTANCE_LABEL, MANAGED_BY_LABEL, WORKER_INDEX_LABEL

Object = dict[str, Any]

_VLLM = ("app.kubernetes.io/name", "vllm")


def digest(content: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:length]


def derived_name(name: str, suffix: str, limit: int = 63) -> str:
    """`name-suffix` within the limit. A name that must be cut keeps a digest, so that two cannot collide."""
    room = limit - len(suffix) - 1
    if len(name) > room:
        name = f"{name[: room - 7].rstrip('-')}-{digest(name, 6)}"
    return f"{name}-{suffix}"


def selector(instance: str, component: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/name": "vllm",
        INSTANCE_LABEL: instance,
        "app.kubernetes.io/component": component,
    }


def server_selector(plan: Plan) -> dict[str, str]:
    """Select every pod of the server. An adopted Deployment keeps its selector, since a selector cannot change."""
    return plan.kubernetes.selector or selector(plan.name, "server")


def apart_from_servers(plan: Plan, pod_labels: dict[str, str]) -> dict[str, str]:
    """Change the labels of a Job's or trial's pod, so that the servers' selector does not match it.

    A broad selector such as `app.kubernetes.io/name: vllm` otherwise would.
    """
    site = plan.kubernetes
    selected = {*site.selector.items(), *site.server_labels.items(), _VLLM} if site.selector else set()
    return pod_labels | {
        key: derived_name(value or "a", "test") for key, value in sorted(selected & pod_labels.items())
    }


def selector_apart(plan: Plan, instance: str, component: str) -> dict[str, str]:
    return apart_from_servers(plan, selector(instance, component))


def http_selector(plan: Plan) -> dict[str, str]:
    """The pods that answer requests. Of a group that spans nodes, only the leader does."""
    leader = {WORKER_INDEX_LABEL: "0"} if plan.hardware.nodes > 1 else {}
    return server_selector(plan) | leader


def labels(plan: Plan, own: dict[str, str]) -> dict[str, str]:
    return own | {MANAGED_BY_LABEL: "specrecipe"} | plan.kubernetes.labels


def new_object(plan: Plan, api_version: str, kind: str, name: str = "", own: dict[str, str] | None = None) -> Object:
    metadata = {
        "name": name or plan.name,
        "namespace": plan.kubernetes.namespace,
        "labels": labels(plan, own or selector(plan.name, "server")),
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": present(metadata)}


def present(fields: Object) -> Object:
    """Drop the fields that are None or empty."""
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}
