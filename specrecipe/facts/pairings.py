"""Which drafter is published for which target, according to the AMD and Embedded LLM study and vLLM's recipes."""

from functools import cache

from specrecipe.facts.checkpoints.shipped import shipped_records
from specrecipe.facts.model_names import stem
from specrecipe.facts.published import sweep_of_drafter, sweeps
from specrecipe.facts.vllm_recipes import PublishedDrafter, families, family_of


def published_targets(drafter: str) -> list[str]:
    """The targets that the drafter is published for.

    The one that it is named after comes first, because the recipe of a fine-tune may reuse the base model's drafter.
    """
    drafter = known_spelling(drafter)
    offering = sorted(
        (family for family in families() if drafter in family.drafters),
        key=lambda family: not set(stem(family.name)) <= set(stem(drafter)),
    )
    measured = [sweep.target for sweep in sweeps() if sweep.drafter == drafter]
    return [*(family.name for family in offering), *measured]


def published_drafter(drafter: str) -> PublishedDrafter | None:
    drafter = known_spelling(drafter)
    if sweep := sweep_of_drafter(drafter):
        return PublishedDrafter(sweep.method, sweep.best.length)
    return next((family.drafters[drafter] for family in families() if drafter in family.drafters), None)


def variants_of(model: str) -> list[str]:
    """The checkpoints that share a recipe with the model, and the model itself."""
    family = family_of(model)
    return list(family.checkpoints) if family else [model]


def copies_of(model: str) -> list[str]:
    """The same model in other precisions. This excludes the other sizes and pruned models among its variants."""
    return [name for name in variants_of(model) if name != model and stem(name) == stem(model)]


@cache
def known_targets() -> tuple[str, ...]:
    shipped = (name for name, record in shipped_records().items() if "drafter_format" not in record)
    published = (name for family in families() for name in family.checkpoints)
    return tuple(dict.fromkeys((*shipped, *(sweep.target for sweep in sweeps()), *published)))


@cache
def known_checkpoints() -> tuple[str, ...]:
    """Targets and drafters."""
    measured = (sweep.drafter for sweep in sweeps() if sweep.drafter)
    published = (name for family in families() for name in family.drafters)
    return tuple(dict.fromkeys((*known_targets(), *shipped_records(), *measured, *published)))


def known_spelling(model: str) -> str:
    """The hub ignores case."""
    return _spellings().get(model.lower(), model)


@cache
def _spellings() -> dict[str, str]:
    return {name.lower(): name for name in known_checkpoints()}
