"""One recipe's change: its settings, its objects, and what follows from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from specrecipe.base.secrets import MASK
from specrecipe.facts.checkpoints.lock import LOCK_NAME
from specrecipe.files import bundled
from specrecipe.lint.finding import display_path
from specrecipe.lint.subject import ARGS, Subject
from specrecipe.recipe.leaves import Leaf, is_secret
from specrecipe.recipe.source import value_at
from specrecipe.report.diff.cautions import Caution, stale_baseline, weakened_checks
from specrecipe.report.diff.clients import refused_clients
from specrecipe.report.diff.rollout import Disruption, rollout_cautions, rollout_of
from specrecipe.report.diff.side import Side, Size

_HEADLINE = {
    ("target", "model"),
    *(("speculation", key) for key in ("method", "drafter", "proposal_length")),
    ("vllm", "version"),
    ("kubernetes", "namespace"),
}
_UNREADABLE = "Servers may restart: the earlier version of the recipe cannot be read, so nothing could be compared."
_OTHER_RELEASE = (
    "The pods in the committed output differ from what its recipe renders, as after an upgrade of specrecipe. "
    "Restarts are judged against that output."
)
_REORDERED = "No setting differs, but the manifests do, as when flags or variables change places."


class ChangedSetting(NamedTuple):
    key: str
    before: Any
    after: Any
    source: str | None  # the file and line that set it now


@dataclass(frozen=True)
class RecipeChange:
    name: str
    change: Literal["added", "changed", "removed"]
    path: str
    rollout: Disruption
    before: Size | None = None
    after: Size | None = None
    settings: list[ChangedSetting] = field(default_factory=list)
    objects: dict[str, str] = field(default_factory=dict)  # added, changed or removed
    cautions: list[Caution] = field(default_factory=list)


def added(new: Side) -> RecipeChange:
    named = [leaf for keys, leaf in new.settings.items() if keys in _HEADLINE]
    return RecipeChange(
        new.plan.name,
        "added",
        display_path(new.plan.loaded.path),
        Disruption(False, False, "New servers start."),
        after=new.size,
        settings=[_changed_setting(None, leaf, new) for leaf in named],
        objects=dict.fromkeys(map(str, new.objects), "added"),
        cautions=list(stale_baseline(new.plan)),
    )


def removed(name: str, path: str, old: Side | None) -> RecipeChange:
    rollout = Disruption(False, True, "Its servers stop for good, once their objects are pruned from the cluster.")
    objects = dict.fromkeys(map(str, old.objects if old else ()), "removed")
    return RecipeChange(name, "removed", path, rollout, before=old.size if old else None, objects=objects)


def repaired(new: Side, fault: str) -> RecipeChange:
    path, cautions = display_path(new.plan.loaded.path), [Caution("unreadable-base", fault), *stale_baseline(new.plan)]
    return RecipeChange(
        new.plan.name, "changed", path, Disruption(True, False, _UNREADABLE), None, new.size, cautions=cautions
    )


def changed(old: Side, new: Side, running_revision: str | None) -> RecipeChange | None:
    settings = list(_changed_settings(old, new))
    is_out_of_step = running_revision is not None and running_revision != old.revision
    if not settings and old.objects == new.objects and not is_out_of_step:
        return None
    cautions = [*rollout_cautions(old, new), *refused_clients(old, new)]
    cautions += [*weakened_checks(old.plan, new.plan), *stale_baseline(new.plan)]
    if is_out_of_step:
        cautions.append(Caution("stale-output", _OTHER_RELEASE))
    elif not settings:
        cautions.append(Caution("reordered", _REORDERED))
    objects = {
        str(one): "added" if one not in old.objects else "changed" if one in new.objects else "removed"
        for one in old.objects | new.objects
        if old.objects.get(one) != new.objects.get(one)
    }
    path, rollout = display_path(new.plan.loaded.path), rollout_of(old, new, running_revision)
    return RecipeChange(new.plan.name, "changed", path, rollout, old.size, new.size, settings, objects, cautions)


def _changed_settings(old: Side, new: Side) -> Iterator[ChangedSetting]:
    sections = list(dict.fromkeys(keys[0] for keys in new.settings))
    for keys in sorted(old.settings | new.settings, key=lambda keys: sections.index(keys[0])):
        before, after = old.settings.get(keys), new.settings.get(keys)
        if before is None or after is None or before.value != after.value:
            yield _changed_setting(before, after, new)


def _changed_setting(before: Leaf | None, after: Leaf | None, new: Side) -> ChangedSetting:
    keys = next(leaf.keys for leaf in (after, before) if leaf)
    return ChangedSetting(".".join(keys), _shown(before), _shown(after), after and _source(after, new))


def _shown(leaf: Leaf | None) -> Any:
    if leaf is None:
        return None
    return MASK if is_secret(leaf.keys, leaf.value) else "null" if leaf.value is None else leaf.value


def _source(leaf: Leaf, new: Side) -> str | None:
    """Return where the value is set, or None if it is a default."""
    loaded, route = new.plan.loaded, leaf.route
    if route[1:] == ("revision",) and leaf.value != value_at(loaded.tree, route):
        return LOCK_NAME
    if route[:2] == ARGS:
        route = Subject(new.plan).flag_route(str(route[2]))
    place, parent = loaded.locate(route), route[:-1]
    is_shorthand = isinstance(value_at(loaded.tree, parent), str)
    if place == loaded.locate(parent) and not is_shorthand:
        return None
    is_shipped = place.file.is_absolute() and place.file.is_relative_to(bundled("recipes"))
    return "the catalogue" if is_shipped else f"{display_path(place.file)}:{place.line}"
