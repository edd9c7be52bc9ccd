"""Rules that compare checkpoint names with the names of published checkpoints."""

import re
from collections.abc import Iterator

from specrecipe.facts.checkpoints.lookup import find
from specrecipe.facts.model_names import meant_by, sizes_in, stem, stems_in
from specrecipe.facts.pairings import known_checkpoints, known_targets, published_targets, variants_of
from specrecipe.facts.vllm_recipes import RECIPES_URL
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import DRAFTER, MODEL, Subject
from specrecipe.plan.models import ServedModel

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


@rule(
    "drafter-verifier",
    "warning",
    "The drafter was trained for another model.",
    source=f"vllm/transformers_utils/configs/speculators/base.py; {RECIPES_URL}",
)
def drafter_verifier(subject: Subject) -> Iterator[Fault]:
    """A drafter runs with any target of the right shapes, and vLLM never compares the names. The more the target
    differs from the model that the drafter was trained for, the lower the acceptance. Lint takes that model's name from
    the drafter's config, the catalogue or vLLM's recipes.

    A target passes if its name contains that name, as the name of a quantized copy does. A hub model that lint does not
    recognise may be a fine-tune, and gets a note. If no source names the model, lint compares the sizes in the names of
    the target and the drafter, such as 8B and 70B.
    """
    target, verifiers = subject.recipe.target, _trained_for(subject)
    names = [name for name in (target.model, target.shapes_from) if name]
    own = {stem(name) for verifier in verifiers for name in (verifier, *variants_of(verifier))}
    if not verifiers:
        yield from _named_for_another_size(subject)
    if not verifiers or not own.isdisjoint(map(stem, names)):
        return
    known = own | set(map(stem, known_targets()))
    named = {one for name in names for one in stems_in(name, known)}
    if named & own:
        return
    hub_ids = list(filter(_HUB_ID.fullmatch, names))
    remedy = (
        "Check its acceptance with `specrecipe smoke`. For a fine-tune of that model, set `target.shapes_from` to it."
    )
    if _has_other_shape(subject, verifiers[0]) or (hub_ids and (named or any(map(_has_known_publisher, hub_ids)))):
        yield Fault(DRAFTER, f"The drafter was trained for {verifiers[0]}, and the target is {target.model}.", remedy)
    elif hub_ids:
        message = f"Not checked: whether {target.model} derives from {verifiers[0]}, which the drafter was trained for."
        yield Fault(DRAFTER, message, remedy, "note")


def _named_for_another_size(subject: Subject) -> Iterator[Fault]:
    """Skipped if both configs are known, because the rules that compare shapes are more precise."""
    target, drafter = subject.recipe.target.model, subject.recipe.speculation.drafter
    if drafter and subject.method.reads_hidden_states and not (subject.target and subject.drafter):
        ours, theirs = sizes_in(target), sizes_in(drafter)
        if ours and theirs and set(ours).isdisjoint(theirs):
            message = f"The drafter's name suggests a target of size {theirs[0]}, but the target's name says {ours[0]}."
            yield Fault(DRAFTER, message, "Run `specrecipe lock`. Lint can then compare their shapes.")


def _trained_for(subject: Subject) -> list[str]:
    drafter = subject.recipe.speculation.drafter
    declared = (subject.drafter and subject.drafter.verifier) or ""
    published = published_targets(drafter) if drafter and subject.method.reads_hidden_states else []
    return [declared, *published] if _HUB_ID.fullmatch(declared) else published


def _has_other_shape(subject: Subject, verifier: str) -> bool:
    """Skipped if the drafter's config is known, because the rules that compare shapes are more precise."""
    target, original = subject.target, find(subject.loaded.folder, verifier)
    if subject.drafter or not (target and original):
        return False
    sizes = ((target.hidden_size, original.hidden_size), (target.layers, original.layers))
    return any(ours and theirs and ours != theirs for ours, theirs in sizes)


def _has_known_publisher(model: str) -> bool:
    """A model from a known publisher is not a team's private fine-tune."""
    owner = model.lower().partition("/")[0]
    return any(name.lower().startswith(f"{owner}/") for name in known_targets())


@rule(
    "misspelt-checkpoint", "warning", "The name looks like a misspelling of a published checkpoint.", source=RECIPES_URL
)
def misspelt_checkpoint(subject: Subject) -> Iterator[Fault]:
    """A wrong name fails only when the pod starts to download. Lint reports a name that differs from a published one in
    one letter of a word, or only in its separators. A name with another number or suffix counts as another model. A
    name in the lock file is known to exist, and passes.
    """
    drafter = subject.plan.speculator.drafter if subject.method.loads_weights else None
    for route, model in ((MODEL, subject.plan.target), (DRAFTER, drafter)):
        if model and _is_unseen(model) and (meant := meant_by(model.name, known_checkpoints())):
            remedy = f"Did you mean {meant}? If not, run `specrecipe lock` to confirm that it exists."
            yield Fault(route, f"{model.name} is very similar to the name of a published checkpoint.", remedy)


def _is_unseen(model: ServedModel) -> bool:
    return model.from_hub and (model.stored_facts is None or model.stored_facts.borrowed_from is not None)


@rule(
    "published-copy",
    "note",
    "The target was checked with the shapes of the model that it is a copy of.",
    source=RECIPES_URL,
)
def published_copy(subject: Subject) -> Iterator[Fault]:
    """vLLM's recipes list the target as a copy, in another precision, of a model whose shapes ship with specrecipe.
    Lint did not read the config or the tensors of the copy, and quantization can drop an MTP head.
    """
    target = subject.target
    if target and target.borrowed_from and not subject.recipe.target.shapes_from:
        message = (
            f"Not checked for {target.model}: its own config. Lint assumes that it is a copy of {target.borrowed_from}."
        )
        yield Fault(MODEL, message, "Run `specrecipe lock`.")
