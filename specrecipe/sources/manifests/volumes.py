"""The pod's volumes: shared memory, the cache and plain claims have keys of their own."""

import re
from pathlib import PurePosixPath

from specrecipe.recipe.sections.kubernetes_names import (
    CACHE_PATH,
    CACHE_VOLUME,
    GATE_VOLUMES,
    HOME_PATH,
    HOME_VOLUME,
    SHARED_MEMORY_PATH,
    SHARED_MEMORY_VOLUME,
)
from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.manifests.draft import Draft, fits
from specrecipe.sources.manifests.names import free_name
from specrecipe.sources.manifests.nodes import mapping, mappings, new_mapping, place_in, set_items
from specrecipe.sources.manifests.tidy import tidied
from specrecipe.sources.manifests.workload import name_of

_OWN_NAME = re.compile(
    "|".join([SHARED_MEMORY_VOLUME, CACHE_VOLUME, HOME_VOLUME, *GATE_VOLUMES, "probe", r"claim-\d+"])
)
_READ_ONLY_SOURCES = {"configMap", "downwardAPI", "image", "projected", "secret"}


def take_volumes(draft: Draft) -> None:
    _add_claim_templates(draft)
    for mount in _mounts(draft):
        mount["mountPath"] = str(PurePosixPath(mount["mountPath"]))
    if not draft.workload.is_rendered:
        _keep_caches(draft)
    ours = _volumes_at_our_paths(draft)
    _take_claims(draft, ours)
    _rename(draft, ours)
    volumes = _volumes(draft)
    if set(memory := mapping(volumes.get(SHARED_MEMORY_VOLUME), "emptyDir")) == {"medium", "sizeLimit"}:
        draft.offer("resources.shared_memory", memory["sizeLimit"], place_in(memory, "sizeLimit"))
    if claim := mapping(volumes.get(CACHE_VOLUME), "persistentVolumeClaim"):
        draft.offer("cache.claim", claim.get("claimName"), place_in(claim, "claimName"))


def _volumes(draft: Draft) -> dict[str, MappingNode]:
    return {volume["name"]: volume for volume in mappings(draft.pod, "volumes")}


def _mounts(draft: Draft) -> list[MappingNode]:
    return mappings(draft.server, "volumeMounts")


def _uses(containers: list[MappingNode]) -> list[MappingNode]:
    return [use for one in containers for key in ("volumeMounts", "volumeDevices") for use in mappings(one, key)]


def _add_claim_templates(draft: Draft) -> None:
    for template in mappings(draft.workload.whole, "spec", "volumeClaimTemplates"):
        name, spec = name_of(template), tidied(template.get("spec"), "PersistentVolumeClaimSpec", draft.notes)
        volume = new_mapping(template.place, name=name, ephemeral={"volumeClaimTemplate": {"spec": spec}})
        set_items(draft.pod, "volumes", (_volumes(draft) | {name: volume}).values())
        draft.notes.append(
            f"The claim template {name} becomes an ephemeral volume, which starts empty in each pod. "
            "To keep what it holds, mount a claim instead."
        )


def _is_read_only(mount: MappingNode, volume: MappingNode) -> bool:
    claim = mapping(volume, "persistentVolumeClaim")
    return bool(mount.get("readOnly") or claim.get("readOnly") or volume.keys() & _READ_ONLY_SOURCES)


def _keep_caches(draft: Draft) -> None:
    """Render moves the caches to /cache, which would leave a mounted one unused."""
    env, variables, volumes = draft.invocation.env, mappings(draft.server, "env"), _volumes(draft)
    paths = [PurePosixPath(mount["mountPath"]) for mount in _mounts(draft)]
    homes = (str(path).partition("/.cache")[0] for path in paths if ".cache" in path.parts)
    home = env.get("HOME") or next(homes, "/root")
    caches = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
    defaults = {
        "HF_HOME": f"{caches}/huggingface",
        "VLLM_CACHE_ROOT": f"{caches}/vllm",
        "TRITON_CACHE_DIR": f"{home}/.triton/cache",
    }
    is_ours_unusable = any(
        mount["mountPath"] == CACHE_PATH and _is_read_only(mount, mapping(volumes, mount.get("name", "")))
        for mount in _mounts(draft)
    )
    for name, folder in defaults.items():
        default = PurePosixPath(folder)
        is_mounted = any(default.is_relative_to(path) or path.is_relative_to(default) for path in paths)
        if (is_mounted or is_ours_unusable) and name not in (*env, *(one["name"] for one in variables)):
            variables.append(new_mapping(name=name, value=str(default)))
            draft.notes.append(f"The pod now sets {name}, so that this cache stays in {default}.")
    set_items(draft.server, "env", variables)


def _volumes_at_our_paths(draft: Draft) -> dict[str, str]:
    """Maps each volume that is mounted at a path that render uses to the name of the rendered volume it replaces."""
    ours = {SHARED_MEMORY_PATH: SHARED_MEMORY_VOLUME, CACHE_PATH: CACHE_VOLUME}
    if value_at(draft.invocation.kubernetes, ("security", "profile")) == "restricted":
        ours[HOME_PATH] = HOME_VOLUME
    volumes = _volumes(draft)
    return {
        mount["name"]: ours[mount["mountPath"]]
        for mount in _mounts(draft)
        if mount["mountPath"] in ours and mount.get("name") in volumes
    }


def _take_claims(draft: Draft, ours: dict[str, str]) -> None:
    """Render names a claim's volume itself, so one that another container mounts stays in the patch."""
    shared = {use.get("name") for use in _uses(draft.other_containers)}
    taken: dict[str, object] = {}
    for name, volume in _volumes(draft).items():
        is_cache = ours.get(name) == CACHE_VOLUME
        mounts = [one for one in _mounts(draft) if one.get("name") == name and one["mountPath"] != CACHE_PATH]
        keys = [_as_key(mount, volume) for mount in mounts]
        if not keys or (name in shared and not is_cache) or not all(fits("volumes", {name: key}) for key in keys):
            continue
        for key in keys:
            taken[free_name(name, taken) if name in taken else name] = key
        set_items(draft.server, "volumeMounts", (one for one in _mounts(draft) if one not in mounts))
        if not is_cache:
            set_items(draft.pod, "volumes", (one for one in _volumes(draft).values() if one is not volume))
    draft.set("volumes", taken, place_in(draft.server, "volumeMounts"))


def _as_key(mount: MappingNode, volume: MappingNode) -> dict[str, object] | None:
    claim = value_at(volume, ("persistentVolumeClaim", "claimName"))
    if not claim or mount.keys() - {"name", "mountPath", "subPath", "readOnly"}:
        return None
    folder = {"sub_path": mount["subPath"]} if mount.get("subPath") else {}
    return {"claim": claim, "path": mount["mountPath"], **folder, "read_only": _is_read_only(mount, volume)}


def _rename(draft: Draft, ours: dict[str, str]) -> None:
    volumes = _volumes(draft)
    names = {name: free_name(name, volumes) for name in volumes if _OWN_NAME.fullmatch(name)} | ours
    for holder in (*volumes.values(), *_uses(draft.containers)):
        if holder.get("name") in names:
            holder["name"] = names[holder["name"]]
