"""The LLMInferenceService, made from the Deployment that it stands for."""

from typing import Any
from urllib.parse import quote

from specrecipe.facts.kserve import (
    API_VERSION,
    BRACES,
    ESCAPED_BRACES,
    KIND,
    MAIN_CONTAINER,
    PUBLISHED_PREFIX,
    pod_selector,
)
from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import MANAGED_BY_LABEL, REVISION_LABEL
from specrecipe.render.kserve.preset import over_the_preset
from specrecipe.render.kubernetes.container import container_named
from specrecipe.render.kubernetes.deployment import replicas
from specrecipe.render.kubernetes.metadata import Object, new_object, present


def llm_service(plan: Plan, deployment: Object) -> Object:
    template = deployment["spec"]["template"]
    pod = over_the_preset(template)
    spec = {
        "model": {"uri": _uri(plan), "name": plan.served_name},
        # The initializer would fetch the target alone, and again for every pod.
        "storageInitializer": {"enabled": False},
        **replicas(plan),
        "labels": _pod_labels(plan, template),
        "annotations": pod["metadata"].get("annotations"),
        "template": pod["spec"],
    }
    spec = _escaped(present(spec))
    _add_published_name(plan, container_named(spec["template"], MAIN_CONTAINER)["args"])
    service = new_object(plan, API_VERSION, KIND)
    service["metadata"]["labels"][REVISION_LABEL] = template["metadata"]["labels"][REVISION_LABEL]
    return service | {"spec": spec}


def _pod_labels(plan: Plan, template: Object) -> dict[str, str]:
    """Keep only the labels that the recipe sets. KServe 0.20 copies them into a selector that can never change."""
    left_out = {*pod_selector(plan.name), REVISION_LABEL}
    return {
        key: value
        for key, value in template["metadata"]["labels"].items()
        if key not in left_out and (key, value) != (MANAGED_BY_LABEL, "specrecipe")
    }


def _uri(plan: Plan) -> str:
    """KServe requires a model URI, although it downloads nothing here."""
    target = plan.target
    if target.is_folder:
        return f"file:///{quote(target.name.lstrip('/'))}"
    if not target.from_hub:
        return target.name
    # After a name without an owner, a revision would be read as a port.
    is_pinned = target.revision and "/" in target.name
    return f"hf://{target.name}:{quote(str(target.revision))}" if is_pinned else f"hf://{target.name}"


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return value.replace(BRACES, ESCAPED_BRACES) if isinstance(value, str) else value


def _add_published_name(plan: Plan, args: list[str]) -> None:
    """Add the model name that KServe's preset would add. It goes last, since answers and metrics use the first."""
    for flag, *names in plan.flags:
        if flag == "--served-model-name" and names:
            first = args.index(flag) + 1
            args.insert(first + len(names), PUBLISHED_PREFIX + args[first])
