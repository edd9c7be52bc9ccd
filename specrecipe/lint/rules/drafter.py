"""Whether there is a drafter, and whether vLLM can load it with this method."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    DFLASH,
    DRAFT_MODEL,
    DSPARK,
    EAGLE,
    EAGLE3,
    Method,
    method_named,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.facts.pairings import published_drafter
from specrecipe.facts.published import sweep_of_drafter
from specrecipe.facts.speculator_names import method_in_speculator_name
from specrecipe.facts.vllm_recipes import setups_of
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import other_releases
from specrecipe.lint.subject import DRAFTER, METHOD, MODEL, Subject
from specrecipe.plan.models import ServedModel
from specrecipe.recipe.values import is_folder

SPECULATORS = "vllm/v1/worker/gpu/spec_decode/speculator_config.py"
OMNI_DSPARK = "Qwen3OmniDSparkModel"


@rule("missing-drafter", "error", "The method needs a drafter, and the recipe names none.", source=SPECULATORS)
def missing_drafter(subject: Subject) -> Iterator[Fault]:
    """`draft_model`, EAGLE and DFlash always need a drafter. DSpark needs one unless the target has one built in. If
    DSpark has none, vLLM tries to load the target as a DeepSeek-V4 drafter, and fails when its engine starts.
    """
    method, target = subject.method, subject.target
    if subject.names_drafter or "subfolder" in subject.options:
        return
    remedy = "Set speculation.drafter, or the option subfolder if the target ships one."
    if method.loads_weights and not method.built_in and not _ships_drafter(subject):
        yield Fault(METHOD, f"{method} needs a drafter.", remedy)
    elif method is DSPARK and target and target.complete and not target.built_in_dspark:
        family = target.text_model_type or ""
        may_hold_one = family.startswith(("minimax_m3", "mistral_large_4", "inkling2"))
        message = f"dspark needs a drafter, and the config of {target.model} does not declare a built-in one."
        yield Fault(METHOD, message, remedy, "warning" if may_hold_one else None)


def _ships_drafter(subject: Subject) -> bool:
    """vLLM looks in the target's subfolder that is named after the method."""
    model, name = subject.plan.target.name, subject.method.name
    if is_folder(model):
        return (subject.loaded.folder / model / name / "config.json").is_file()
    published = (one for setup in setups_of(model).values() for one in setup.speculations)
    return "subfolder" in subject.release.speculative_keys and any(
        one.options.get("subfolder") == name for one in published
    )


@rule("unused-drafter", "warning", "A drafter is named, but the method does not use one.", source=SPECULATORS)
def unused_drafter(subject: Subject) -> Iterator[Fault]:
    """N-gram and suffix decoding draft from text that they have already seen. vLLM ignores the checkpoint."""
    if subject.names_drafter and subject.method.looks_up:
        yield Fault(
            DRAFTER,
            f"{subject.method} never loads a drafter.",
            "Remove it, or switch to the method that it was made for.",
        )


@rule(
    "drafter-as-target",
    "error",
    "The target is itself a drafter.",
    source="maybe_override_with_speculators in vllm/transformers_utils/config.py",
)
def drafter_as_target(subject: Subject) -> Iterator[Fault]:
    """A drafter cannot run alone. If the model is a checkpoint in the speculators format, vLLM serves the verifier (the
    target) that the checkpoint names, and overrides the method and the proposal length. The server would then differ
    from the recipe. This is a warning if only the checkpoint's name suggests that it is a drafter.
    """
    target, name = subject.target, subject.plan.target.name
    if target and target.drafter_format:
        remedy = f"Move it to speculation.drafter, and serve {target.verifier or 'the model that it drafts for'}."
        remedy += _switch_to(target.method, subject)
        yield Fault(MODEL, f"{target.model} is a drafter for {target.method}, not a model to serve.", remedy)
    elif not target and subject.recipe.speculation.drafter != name and (method := method_in_speculator_name(name)):
        message = (
            f"The name {name} suggests a drafter for {method}. vLLM would serve the target that it was trained for, "
            "with this checkpoint as the drafter."
        )
        remedy = "Move it to `speculation.drafter`, and serve the model that it drafts for."
        yield Fault(MODEL, message, remedy + _switch_to(method, subject), "warning")


def _switch_to(method: Method | None, subject: Subject) -> str:
    """An extra sentence for the remedy, if the current method would ignore the drafter."""
    return f" Also set method: {method}, since {subject.method} loads no drafter." if subject.method.looks_up else ""


@rule(
    "drafter-format",
    "error",
    "The drafter was made for another method.",
    source=f"_resolve_checkpoint_config_class in {SPECULATORS}",
)
def drafter_format(subject: Subject) -> Iterator[Fault]:
    """vLLM refuses some combinations of drafter and method at once. Others, such as an EAGLE-3 drafter run as `dspark`
    or `draft_model`, pass its configuration checks and fail when the weights load.
    """
    drafter, method = subject.drafter, subject.method
    if not method.loads_weights:
        return
    if drafter is None:
        yield from _against_publication(subject.recipe.speculation.drafter, method)
    elif drafter.method and drafter.method.loads_weights and drafter.method != method:
        kind = "a Gemma 4 assistant" if drafter.is_assistant else f"made for {drafter.method}"
        yield _wrong_method(f"{drafter.model} is {kind}", drafter.method, method)
    elif drafter.lacks("drafter_format") and _is_surely_not_for(method, drafter):
        message = f"{drafter.model} is an ordinary model, not a drafter for {method}."
        yield Fault(DRAFTER, message, f"Set method: draft_model, or name a drafter for {method}.")
    elif method is DSPARK and _needs_omni_class(subject.target) and drafter.architecture != OMNI_DSPARK:
        message = f"A Qwen3-Omni target takes only a {OMNI_DSPARK}, and this is a {drafter.architecture}."
        yield Fault(DRAFTER, message, "Name a drafter that was converted for Qwen3-Omni.")
    elif method is DRAFT_MODEL and subject.release.mtp_head(drafter):
        message = f"vLLM loads models of the same family as {drafter.model} as an MTP head, not as a whole model."
        yield Fault(DRAFTER, message, "Use method: mtp without a drafter, if the target has an MTP head.", "warning")


def _against_publication(drafter: str | None, method: Method) -> Iterator[Fault]:
    if drafter and (published := published_drafter(drafter)) and published.method != method.name:
        is_measured = sweep_of_drafter(drafter) is not None
        fact = f"{drafter} is {'made' if is_measured else 'published'} for {published.method}"
        fault = _wrong_method(fact, method_named(published.method), method)
        yield fault if is_measured else fault._replace(severity="warning")


def _wrong_method(fact: str, right: Method, method: Method) -> Fault:
    return Fault(
        METHOD, f"{fact}, and the method is {method}.", f"Set method: {right}, or name a drafter for {method}."
    )


def _needs_omni_class(target: Checkpoint | None) -> bool:
    return target is not None and (target.model_type or "").startswith("qwen3_omni_moe")


def _is_surely_not_for(method: Method, drafter: Checkpoint) -> bool:
    if method is EAGLE3:
        # Until its tensors are read, a one-layer Llama may be an EAGLE-3 drafter that does not say so.
        return drafter.layers != 1 or drafter.weight_bytes is not None
    return method is DFLASH or (method is DSPARK and not drafter.built_in_dspark)


@rule(
    "unsupported-drafter",
    "error",
    "The release cannot load this kind of drafter.",
    source="vllm/transformers_utils/configs/speculators/algos.py and vllm/model_executor/models/registry.py",
    by_release=True,
)
def unsupported_drafter(subject: Subject) -> Iterator[Fault]:
    """New drafter formats are published before vLLM supports them, and vLLM drops some old ones. For example, P-EAGLE
    was removed in 0.34.
    """
    drafter, release = subject.drafter, subject.release
    if drafter is None or not subject.method.loads_weights or subject.method.name not in release.methods:
        return
    kind = drafter.speculators_type
    if drafter.drafter_format == "peagle" and subject.has(Feature.NO_PARALLEL_EAGLE):
        message = f"{drafter.model} is a P-EAGLE drafter, which {subject.vllm} no longer runs."
        yield Fault(DRAFTER, message, "Use an EAGLE-3 or DFlash drafter, or vLLM 0.33.0.")
    elif kind and kind not in release.speculators_types:
        remedy = other_releases(kind, release, lambda other: other.speculators_types)
        message = f"{subject.vllm} cannot read speculators checkpoints of type {kind}."
        yield Fault(DRAFTER, message, remedy or "Name another drafter.")
    elif (
        kind == EAGLE3.name
        and drafter.text_model_type not in (None, "llama", "qwen3")
        and subject.has(Feature.CHECKS_EAGLE3_LAYERS)
    ):
        message = (
            f"{subject.vllm} supports EAGLE-3 speculators only with llama or qwen3 layers, not "
            f"{drafter.text_model_type}."
        )
        yield Fault(DRAFTER, message, "Name another drafter.")
    elif drafter.is_assistant and not release.mtp_head(drafter):
        remedy = other_releases(drafter.model_type or "", release, lambda other: other.mtp_heads)
        yield Fault(DRAFTER, f"{subject.vllm} cannot load a {drafter.model_type}.", remedy)
    elif (name := drafter_class_name(subject)) and name not in release.architectures:
        remedy = other_releases(name, release, lambda other: other.architectures)
        message = f"{subject.vllm} has no class {name} to run {drafter.model} as {subject.method}."
        yield Fault(DRAFTER, message, remedy or "Name another drafter, or the method that this one was made for.")


def drafter_class_name(subject: Subject) -> str | None:
    """The class that vLLM looks up for an EAGLE, DFlash or DSpark drafter in the plain format."""
    drafter, method = subject.drafter, subject.method
    if not drafter or not drafter.architecture or drafter.speculators_type or drafter.method not in (None, method):
        return None
    name, prefix = drafter.architecture, method.class_prefix
    if drafter.method is None and method not in (EAGLE, EAGLE3):
        return None
    if not prefix:
        return name if method is DSPARK else None
    is_named = name.startswith(prefix) or name.endswith(prefix) or name in ("LiLiCorrDraftModel", "DSpineDraftModel")
    return name if is_named else prefix + name


@rule(
    "no-mask-token",
    "error",
    "A block drafter's config has no mask token.",
    source="get_parallel_drafting_token_id in vllm/v1/worker/gpu/spec_decode/utils.py",
)
def no_mask_token(subject: Subject) -> Iterator[Fault]:
    """DFlash and DSpark fill the block with a mask token. vLLM looks for it only when its engine starts."""
    drafter = subject.drafter
    if drafter and drafter.method and drafter.method.in_blocks and drafter.lacks("mask_token"):
        remedy = "Add the mask_token_id that it was trained with to its config.json."
        yield Fault(DRAFTER, f"The config of {drafter.model} names no mask token.", remedy)


@rule("unpinned-drafter", "warning", "The target's revision is pinned, and the drafter's is not.", source=SPECULATORS)
def unpinned_drafter(subject: Subject) -> Iterator[Fault]:
    """vLLM does not apply the target's revision to the drafter, so a restarted pod loads whatever the drafter's
    repository holds at that time. Native MTP is not affected, because the rendered command passes the target's revision
    for the MTP head too.
    """
    drafter = subject.plan.speculator.drafter
    is_loaded = drafter and not drafter.is_folder and subject.method.loads_weights
    if drafter and is_loaded and _is_pinned(subject.plan.target, subject) and not _is_pinned(drafter, subject):
        remedy = "Run `specrecipe lock`, or set speculation.revision."
        yield Fault(
            DRAFTER,
            f"The target is pinned to a revision, but the drafter {drafter.name} is not, so it can change.",
            remedy,
        )


def _is_pinned(model: ServedModel, subject: Subject) -> bool:
    """The lock file pins revisions only for recipes, not for a manifest or a script."""
    return bool(model.asked_revision if subject.host else model.revision)
