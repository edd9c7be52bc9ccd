"""The Service that clients use."""

from specrecipe.plan import Plan
from specrecipe.recipe.kubernetes_types import SERVICE
from specrecipe.recipe.patches import patched
from specrecipe.recipe.sections.kubernetes_names import PORT_NAME
from specrecipe.render.kubernetes.metadata import Object, http_selector, new_object


def service_name(plan: Plan) -> str:
    return plan.kubernetes.service.name or plan.name


def service_port(plan: Plan) -> int:
    return plan.kubernetes.service.port or plan.kubernetes.port


def service(plan: Plan) -> Object:
    site = plan.kubernetes
    # The pods of a Deployment that is taken over may have another name for their port, or none.
    port = {"name": PORT_NAME, "port": service_port(plan), "targetPort": site.port if site.selector else PORT_NAME}
    spec = {"selector": http_selector(plan), "ports": [port]}
    return patched(new_object(plan, "v1", "Service", service_name(plan)) | {"spec": spec}, site.service.patch, SERVICE)
