"""An LLMInferenceService that specrecipe wrote, without the changes that render makes only for KServe."""

from typing import Any

from specrecipe.facts.kserve import (
    BRACES,
    ESCAPED_BRACES,
    HUB_CACHE,
    HUB_CACHE_VARIABLE,
    KIND,
    PUBLISHED_PREFIX,
    pod_selector,
)
from specrecipe.recipe.sections.kubernetes_names import REVISION_LABEL
from specrecipe.recipe.source import Location, MappingNode, Scalar, SequenceNode
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.manifests.nodes import mapping, new_mapping, place_of
from specrecipe.sources.manifests.rendered import own_labels
from specrecipe.sources.manifests.workload import name_of


def as_the_recipe_meant(one: MappingNode, allowance: Allowance) -> tuple[MappingNode, set[Location]]:
    """The object, and the places of those values whose braces are all escaped. Any other object stays as it is."""
    escaped: set[Location] = set()
    name = name_of(one)

    def restored(value: Any) -> Any:
        allowance.spend(1)
        if value == pod_selector(name):
            return new_mapping(place_of(value), **own_labels(name))
        if isinstance(value, MappingNode):
            twin = new_mapping(place_of(value), **{key: restored(item) for key, item in value.items()})
            twin.places.update(value.places)
            return twin
        if isinstance(value, SequenceNode):
            kept = [index for index, item in enumerate(value) if not _is_added(item)]
            items = SequenceNode()
            items.extend(restored(value[index]) for index in kept)
            items.places = {new: value.places[old] for new, old in enumerate(kept)}
            return items
        if isinstance(value, Scalar) and ESCAPED_BRACES in value:
            if BRACES not in value.replace(ESCAPED_BRACES, " "):
                escaped.add(value.place)
            return Scalar.at(value.place, value.replace(ESCAPED_BRACES, BRACES))
        return value

    is_rendered = one["kind"] == KIND and REVISION_LABEL in mapping(one, "metadata", "labels")
    return restored(one) if is_rendered else one, escaped


def _is_added(item: object) -> bool:
    is_the_published_name = isinstance(item, str) and item.startswith(PUBLISHED_PREFIX)
    return is_the_published_name or item == {"name": HUB_CACHE_VARIABLE, "value": HUB_CACHE}
