"""Removing from an imported recipe whatever render writes anyway."""

from pathlib import Path
from typing import Any

from specrecipe.plan import Plan, build_plan
from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE, FieldType, merge_key, type_under
from specrecipe.recipe.patches import DIRECTIVE, REPLACE, patched
from specrecipe.recipe.source import MappingNode
from specrecipe.render.kubernetes.deployment import deployment
from specrecipe.render.kubernetes.leader_worker_set import leader_worker_set
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.service import service
from specrecipe.sources.converted import SourceRecipe
from specrecipe.sources.manifests.nodes import mapping, new_mapping, place_in, place_of, set_items
from specrecipe.sources.manifests.tidy import tidied
from specrecipe.sources.manifests.workload import TEMPLATES

# These are never merged field by field, because a mix of the imported and the rendered value would match neither.
_KEPT_WHOLE = ("EnvVar", "LifecycleHandler", "Probe", "TopologySpreadConstraint", "Volume", "VolumeMount")


def rendered_workload(plan: Plan) -> tuple[Object, MappingNode]:
    """The rendered workload, and the template of its serving pod, tidied in the same way as an imported one."""
    workload = template = (leader_worker_set if plan.hardware.nodes > 1 else deployment)(plan)
    for key in TEMPLATES[workload["kind"]]:
        template = template[key]
    return workload, tidied(template, POD_TEMPLATE, [])


def shortened(read: SourceRecipe, folder: Path) -> SourceRecipe:
    if not (live := read.live):
        return read
    unpatched = build_plan(read.with_patches(MappingNode(), MappingNode()).loaded(), folder)
    if unpatched.kubernetes.resources.cpu == _default_cpu(unpatched):
        read = _without_cpu(read)
    return read.with_patches(
        _beyond(rendered_workload(unpatched)[1], live.pod_patch, POD_TEMPLATE),
        _beyond(tidied(service(unpatched), SERVICE, []), live.service_patch, SERVICE),
    )


def _default_cpu(plan: Plan) -> str:
    loaded = plan.loaded.changed({"kubernetes": {"resources": {"cpu": None}}})
    return build_plan(loaded, plan.workdir).pod.requests["cpu"]


def _without_cpu(read: SourceRecipe) -> SourceRecipe:
    section = read.data["kubernetes"]
    resources = {key: value for key, value in section["resources"].items() if key != "cpu"}
    return read.with_kubernetes(section | {"resources": resources})


def _beyond(ours: MappingNode, theirs: MappingNode, kind: FieldType) -> MappingNode:
    """The patch that adds everything in the imported value (`theirs`) to the rendered one (`ours`)."""
    if kind in _KEPT_WHOLE and ours != theirs:
        if patched(ours, theirs, kind) != theirs:
            theirs[DIRECTIVE] = REPLACE
        return theirs
    patch = new_mapping(place_of(theirs))
    for key, value in theirs.items():
        below = type_under(kind, key)
        if value == ours.get(key):
            continue
        patch.put(key, value, place_in(theirs, key))
        if key in ours and isinstance(value, MappingNode):
            patch[key] = _beyond(mapping(ours, key), value, below)
            if not patch[key]:
                del patch[key]
        elif key in ours and value and (identity := merge_key(below)):
            set_items(patch, key, _items_beyond(ours[key], value, below["list"], identity))
    return patch


def _items_beyond(ours: list[Any], theirs: list[Any], kind: FieldType, key: str) -> list[MappingNode]:
    by_key, items = {item[key]: item for item in ours}, []
    for item in theirs:
        if item[key] not in by_key:
            items.append(item)
        elif changes := _beyond(by_key[item[key]], item, kind):
            items.append(new_mapping(place_of(item), **{key: item[key]} | changes))
            items[-1].places = item.places
    return items
