"""The HTTPRoute, for the Gateway API. It passes on /v1 alone, since /invocations asks for no API key."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import Client, HttpRoute
from specrecipe.render.kubernetes.metadata import Object, new_object, present
from specrecipe.render.kubernetes.service import service_name, service_port

API_VERSION, KIND = "gateway.networking.k8s.io/v1", "HTTPRoute"
GATEWAY_LABEL = "gateway.networking.k8s.io/gateway-name"


def http_route(plan: Plan, route: HttpRoute) -> Object:
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/v1"}}],
        "backendRefs": [{"name": service_name(plan), "port": service_port(plan)}],
        # Envoy would cut a long answer off after 15 s.
        "timeouts": {"request": "0s"},
    }
    parent = present({"name": route.gateway, "namespace": route.namespace, "sectionName": route.listener})
    spec = present({"parentRefs": [parent], "hostnames": list(route.hostnames), "rules": [rule]})
    return new_object(plan, API_VERSION, KIND) | {"spec": spec}


def gateway_pods(plan: Plan, route: HttpRoute) -> list[Client]:
    """Select the Gateway's pods.

    Most controllers run them in the Gateway's namespace, with the standard label. Envoy Gateway runs them in its own
    namespace.
    """
    namespace = route.namespace or plan.kubernetes.namespace
    owner = present({"name": route.gateway, "namespace": namespace})
    envoy_labels = {f"gateway.envoyproxy.io/owning-gateway-{key}": value for key, value in owner.items()}
    return [
        Client.model_construct(namespace=route.namespace, labels={GATEWAY_LABEL: route.gateway}),
        Client.model_construct(namespace="envoy-gateway-system", labels=envoy_labels),
    ]
