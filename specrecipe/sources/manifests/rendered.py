"""Importing manifests that specrecipe wrote. Each thing that render added is turned back into its recipe key."""

from specrecipe.recipe.sections.kubernetes_names import (
    AITER_COPIER,
    AITER_VARIABLES,
    CACHE_VARIABLES,
    GATE_CONTAINER,
    GATE_VOLUMES,
    OFFLINE_VARIABLES,
    OWN_LABELS,
    PORT_NAME,
    USER_VARIABLES,
)
from specrecipe.recipe.source import Scalar, value_at
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.host import PROBES
from specrecipe.sources.manifests.nodes import mapping, mappings, set_items
from specrecipe.sources.manifests.workload import DEPLOYMENT, LiveWorkload

_, _INSTANCE_LABEL, _ = OWN_LABELS
# What render writes where vLLM reports no stalls, and what earlier releases always wrote.
_HEALTH_PROBE = {"httpGet": {"path": "/health", "port": PORT_NAME}, "timeoutSeconds": 10}
_HEALTH_PROBES = {"readinessProbe": _HEALTH_PROBE, "livenessProbe": _HEALTH_PROBE | {"failureThreshold": 30}}


def recipe_name(workload: LiveWorkload) -> str:
    if workload.name and workload.is_rendered and workload.kind != DEPLOYMENT:
        return str(mapping(workload.whole, "metadata", "labels").get(_INSTANCE_LABEL) or workload.name)
    name = workload.name.replace(".", "-")
    return f"vllm-{name}" if name[:1].isdigit() else name  # a Service's name starts with a letter


def own_selector(workload: LiveWorkload) -> dict[str, str]:
    return own_labels(recipe_name(workload))


def own_labels(name: str) -> dict[str, str]:
    return dict(zip(OWN_LABELS, ("vllm", name, "server"), strict=True))


def without_launch_flags(words: list[Scalar]) -> list[Scalar]:
    """Render appends launch flags after the flags of the Plan, starting with `--host HOST --port PORT`."""
    if "--host" not in words:
        return words
    start = words.index(Scalar("--host"))
    return [*words[:start], *words[start + 2 : start + 4]]


def take_what_render_added(draft: Draft) -> None:
    env = draft.invocation.env
    _remove_variables(draft, CACHE_VARIABLES)
    if draft.offer("startup_timeout", env.get("VLLM_ENGINE_READY_TIMEOUT_S")):
        del env["VLLM_ENGINE_READY_TIMEOUT_S"]
    if OFFLINE_VARIABLES.items() <= env.items():
        draft.set("offline", True)
        _remove_variables(draft, OFFLINE_VARIABLES)
    if env.get("USER") == "vllm" and value_at(draft.pod, ("securityContext", "runAsNonRoot")):
        _take_restricted_profile(draft)
    _take_gate(draft)
    draft.server |= {probe: None for probe in PROBES if probe not in draft.server}
    if all(draft.server[name] == probe for name, probe in _HEALTH_PROBES.items()):
        for name in _HEALTH_PROBES:
            del draft.server[name]


def _take_restricted_profile(draft: Draft) -> None:
    draft.set("security.profile", "restricted")
    draft.offer("security.user", draft.pod["securityContext"].get("runAsUser"))
    _remove_variables(draft, USER_VARIABLES)
    if _remove(draft, "initContainers", AITER_COPIER):
        _remove_variables(draft, AITER_VARIABLES)


def _take_gate(draft: Draft) -> None:
    for gate in mappings(draft.pod, "containers"):
        if gate["name"] == GATE_CONTAINER:
            for key in gate.keys() - {"name", "resources"}:
                del gate[key]
            _remove(draft, "volumes", *GATE_VOLUMES)
            draft.set("gate", True, gate.place)
            draft.notes.append("The gate's floors and prompts were not imported. Copy the smoke section of its recipe.")


def _remove_variables(draft: Draft, added: dict[str, str]) -> None:
    for name, _ in added.items() & draft.invocation.env.items():
        del draft.invocation.env[name]


def _remove(draft: Draft, key: str, *names: str) -> bool:
    items = mappings(draft.pod, key)
    set_items(draft.pod, key, (one for one in items if one["name"] not in names))
    return any(one["name"] in names for one in items)
