"""The Service that clients use."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import PORT, PORT_NAME, Object, http_selector, new_object

PORTS = [{"name": PORT_NAME, "port": PORT, "targetPort": PORT_NAME}]


def service(plan: Plan) -> Object:
    return new_object(plan, "v1", "Service") | {"spec": {"selector": http_selector(plan), "ports": PORTS}}
