"""What KServe's InferenceService and LLMInferenceService have in common."""

import re
from collections.abc import Iterator

from specrecipe.recipe.source import MappingNode, Problem
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.platforms.kserve_llm import from_an_llm_service
from specrecipe.sources.platforms.kserve_predictor import from_a_predictor
from specrecipe.sources.platforms.kserve_rendered import as_the_recipe_meant

_UNMEANT_TEMPLATE = re.compile(r"(?<!\0)\{\{(?!-? ?[.$]| ?(if|end|else)\b)")


def from_kserve(one: MappingNode, objects: list[MappingNode], allowance: Allowance) -> Iterator[Invocation]:
    others = [other for other in objects if other is not one]
    allowance.spend(len(others))
    read = from_a_predictor if one["kind"] == "InferenceService" else from_an_llm_service
    meant, escaped = as_the_recipe_meant(one, allowance)
    for invocation in read(meant, others, allowance):
        for word in (word for word in invocation.words if _UNMEANT_TEMPLATE.search(word) and word.place not in escaped):
            message, remedy = (
                "KServe reads '{{' in a value as the start of a Go template.",
                "Move this text to a mounted file.",
            )
            invocation.traps.append(Problem(word.place, message, remedy, "mangled-value"))
        yield invocation
