"""The NetworkPolicy. vLLM's API key guards /v1, and leaves /invocations open to whoever reaches the port."""

from collections.abc import Iterable, Sequence

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import Client
from specrecipe.recipe.sections.kubernetes_names import GATE_PORT
from specrecipe.render.kubernetes.metadata import Object, new_object, selector_apart, server_selector
from specrecipe.render.kubernetes.route import gateway_pods


def network_policy(plan: Plan, clients: Sequence[Client]) -> Object:
    site = plan.kubernetes
    spec = policy_spec(plan, server_selector(plan), plan.name, clients, gate=site.gate)
    if site.route:
        spec["ingress"].append(_admit(map(_peer, gateway_pods(plan, site.route)), site.port))
    return new_object(plan, "networking.k8s.io/v1", "NetworkPolicy") | {"spec": spec}


def policy_spec(
    plan: Plan, server_labels: dict[str, str], instance: str, clients: Sequence[Client], *, gate: bool = False
) -> Object:
    servers = {"matchLabels": server_labels}
    smoke_test = {"podSelector": {"matchLabels": selector_apart(plan, instance, "smoke")}}
    ingress = [_admit([smoke_test, *map(_peer, clients)], plan.kubernetes.port, *([GATE_PORT] if gate else []))]
    if plan.hardware.nodes > 1:
        # The ranks pick their ports as they start.
        ingress.append({"from": [{"podSelector": servers}]})
    return {"podSelector": servers, "policyTypes": ["Ingress"], "ingress": ingress}


def _admit(peers: Iterable[Object], *ports: int) -> Object:
    return {"from": list(peers), "ports": [{"protocol": "TCP", "port": port} for port in ports]}


def _peer(client: Client) -> Object:
    peer: Object = {}
    if client.namespace:
        peer["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": client.namespace}}
    if client.labels:
        # Kustomize would add an overlay's labels to matchLabels, and so shut the client out.
        wanted = [{"key": key, "operator": "In", "values": [value]} for key, value in client.labels.items()]
        peer["podSelector"] = {"matchExpressions": wanted}
    return peer
