"""The NetworkPolicy. vLLM's API key guards /v1, and leaves /invocations open to whoever reaches the port."""

from collections.abc import Sequence

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import Client
from specrecipe.render.kubernetes.metadata import PORT, Object, new_object, selector


def network_policy(plan: Plan, clients: Sequence[Client]) -> Object:
    return new_object(plan, "networking.k8s.io/v1", "NetworkPolicy") | {"spec": policy_spec(plan, plan.name, clients)}


def policy_spec(plan: Plan, instance: str, clients: Sequence[Client]) -> Object:
    servers = {"matchLabels": selector(instance, "server")}
    smoke_test = {"podSelector": {"matchLabels": selector(instance, "smoke")}}
    ingress: list[Object] = [{"from": [smoke_test, *map(_peer, clients)], "ports": [{"protocol": "TCP", "port": PORT}]}]
    if plan.hardware.nodes > 1:
        # The ranks pick their ports as they start.
        ingress.append({"from": [{"podSelector": servers}]})
    return {"podSelector": servers, "policyTypes": ["Ingress"], "ingress": ingress}


def _peer(client: Client) -> Object:
    peer: Object = {}
    if client.namespace:
        peer["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": client.namespace}}
    if client.labels:
        # Kustomize would add an overlay's labels to matchLabels, and so shut the client out.
        wanted = [{"key": key, "operator": "In", "values": [value]} for key, value in client.labels.items()]
        peer["podSelector"] = {"matchExpressions": wanted}
    return peer
