"""`speculation.options` against the keys that the release and the method take."""

from collections.abc import Iterator
from typing import Any

from specrecipe.base.methods import (
    DRAFT_MODEL,
    DSPARK,
    METHODS,
    SUFFIX,
)
from specrecipe.facts.features import Feature
from specrecipe.lint.registries import is_unregistered, may_have_plugins, registered_remedy
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import did_you_mean, other_releases, wanted_of_data
from specrecipe.lint.subject import Subject
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS
from specrecipe.recipe.values import shown

CONFIG = "vllm/config/speculative.py"
SUCCESSORS = {
    "tensor_parallel_size": "Write draft_tensor_parallel_size.",
    "disable_by_batch_size": "Use speculation.schedule, with a length of 0 for the large batches.",
}
FLAG_OF_OPTION = {"moe_backend": "moe-backend", "kv_cache_dtype": "kv-cache-dtype"}
OPTIONS_OF_SOME_METHODS = {"speculator_options", *(name for each in METHODS.values() for name in each.own_options)}
DRAFTER_OPTIONS = ("quantization", "attention_backend", "moe_backend", "kv_cache_dtype", "code_revision")


@rule("unknown-option", "error", "The release's speculative config has no such key.", source=CONFIG, by_release=True)
def unknown_option(subject: Subject) -> Iterator[Fault]:
    """An unknown key stops the server, and keys come and go with almost every release."""
    keys = subject.release.speculative_keys
    for name in subject.options:
        if name in TYPED_OPTIONS:
            remedy = f"Set speculation.{TYPED_OPTIONS[name]} instead."
            yield Fault(subject.option_route(name), f"{name} repeats what a typed key owns.", remedy)
        elif name not in keys or name == "tensor_parallel_size":
            remedy = (
                SUCCESSORS.get(name)
                or other_releases(name, subject.release, lambda other: other.speculative_keys)
                or did_you_mean(name, keys, "Remove it.")
            )
            yield Fault(subject.option_route(name), f"{subject.vllm} takes no speculative option {name}.", remedy)


@rule("invalid-option-value", "error", "An option does not take this value.", source=CONFIG, by_release=True)
def invalid_option_value(subject: Subject) -> Iterator[Fault]:
    """Types and choices come from the release's own configuration. Some limits depend on another option, on the
    proposal length or on the drafter.
    """
    if not subject.options:
        return
    release = subject.release
    for name, value in subject.options.items():
        route = subject.option_route(name)
        if name not in release.speculative_keys:
            continue
        if wanted := wanted_of_data(release.speculative_keys[name], value) or _wanted_here(name, subject):
            yield Fault(route, f"{name} cannot be {shown(value)}.", f"It must be {wanted}.")
        elif (flag := FLAG_OF_OPTION.get(name)) and is_unregistered(flag, str(value), release):
            message = f"{subject.vllm} has no {name} named {shown(value)}."
            remedy = registered_remedy(flag, str(value), release)
            yield Fault(route, message, remedy, "warning" if may_have_plugins(subject) else None)


def _wanted_here(name: str, subject: Subject) -> str | None:
    value = subject.option_integer(name)
    if value is None or (limits := _limits(name, subject)) is None:
        return None
    lowest, highest, reason = limits
    if value < lowest:
        return f"at least {lowest}"
    return f"at most {highest:,}, {reason}" if highest is not None and value > highest else None


def _limits(name: str, subject: Subject) -> tuple[int, int | None, str] | None:
    head = subject.drafting_checkpoint
    if name == "prompt_lookup_min" and subject.method.matches_ngrams:
        return 1, subject.option_integer("prompt_lookup_max"), "which is prompt_lookup_max"
    if name.startswith("suffix_decoding_") and subject.method is SUFFIX:
        highest = 2**31 - 1 if name.endswith("corpus_tokens") else None
        return int(name.endswith("tree_depth")), highest, "the largest corpus"
    if name == "fly_window_size" and subject.options.get("rejection_sample_method") in ("fly", "synthetic"):
        return 1, subject.length - 1, "one less than the proposal length"
    if name in ("dspark_draft_topk", "xpress_topc") and head:
        return 0, head.draft_vocab_size or head.vocab_size, "the drafter's vocabulary"
    if name == "max_model_len" and subject.method.loads_weights:
        contexts = [context for context in (subject.context, head and head.context_length) if context]
        return 1, min(contexts, default=None), "the shorter of the target's and the drafter's context"
    return None


@rule(
    "misplaced-option",
    "error",
    "vLLM refuses the option with this method, drafter or option.",
    source=CONFIG,
    by_release=True,
)
def misplaced_option(subject: Subject) -> Iterator[Fault]:
    """Several options belong to one method or one kind of drafter, and stop the server anywhere else."""
    for name, value in subject.options.items():
        if name in subject.release.speculative_keys and (reason := _misplacement(name, value, subject)):
            yield Fault(subject.option_route(name), f"{name} {reason}.", "Remove it.")


def _misplacement(name: str, value: Any, subject: Subject) -> str | None:
    method, options, is_on = subject.method, subject.options, subject.option_on(name)
    if method.reads is None:
        return None
    if name in OPTIONS_OF_SOME_METHODS:
        if name not in method.own_options:
            owners = (each.name for each in METHODS.values() if name in each.own_options)
            return f"is for {' or '.join(owners) or 'plugin methods'}, not {method}"
        return _wrong_drafter(name, subject)
    if name.startswith("synthetic_") and options.get("rejection_sample_method") != "synthetic":
        return "is only for synthetic acceptance"
    if name == "subfolder" and subject.names_drafter:
        return "names a drafter inside the target, and speculation.drafter names another"
    if not is_on:
        return None
    if name == "parallel_drafting" and not method.in_blocks and subject.has(Feature.NO_PARALLEL_EAGLE):
        return f"is refused with {method}: vLLM 0.33.0 was the last release to run P-EAGLE"
    if name == "use_heterogeneous_vocab" and method is not DRAFT_MODEL:
        return f"is for draft_model, not {method}"
    if name == "use_local_argmax_reduction" and method.loads_weights:
        is_sampled = options.get("draft_sample_method") == "probabilistic"
        return "drafts greedily, and draft_sample_method is probabilistic" if is_sampled else None
    return _wrong_for_prefill_only(subject) if name == "prefill_context_kv_only" else None


def _wrong_drafter(name: str, subject: Subject) -> str | None:
    head = subject.drafting_checkpoint
    if head is None or not head.complete:
        return None
    architecture = (head.architecture or "").lower()
    if name == "xpress_topc" and "xpress" not in architecture:
        return "is only for XPress drafters"
    if name == "dspark_draft_topk" and not (head.speculators_type or "qwen3" in architecture + (head.model_type or "")):
        return "is only for Qwen3 DSpark drafters"
    if name == "draft_lm_head_quantization":
        is_separate_dspark = head.method is DSPARK and "musespark" not in architecture
        if is_separate_dspark or head.is_assistant:
            return f"is refused for {head.model}, which does not draft with the target's head"
    return None


def _wrong_for_prefill_only(subject: Subject) -> str | None:
    if not subject.method.in_blocks:
        return f"is for dflash and dspark, not {subject.method}"
    if subject.args.mapping("kv-transfer-config").get("kv_role") not in ("kv_producer", "kv_both"):
        return "is for a prefill instance, and no kv-transfer-config makes this one a producer"
    return None


@rule("ignored-option", "warning", "The option has no effect here.", source=CONFIG)
def ignored_option(subject: Subject) -> Iterator[Fault]:
    """vLLM takes these without a word, so the recipe says one thing and the server does another. An EAGLE, MTP or
    DFlash drafter, for one, is always built in the target's tensor-parallel group.
    """
    for name in subject.options:
        if name in subject.release.speculative_keys and (reason := _why_ignored(name, subject)):
            yield Fault(subject.option_route(name), f"{name} has no effect: {reason}.", "Remove it.")


def _why_ignored(name: str, subject: Subject) -> str | None:
    method, is_recent = subject.method, subject.has(Feature.IGNORES_OLD_OPTIONS)
    if name.startswith("prompt_lookup_") and not method.matches_ngrams:
        return f"it is for ngram, not {method}"
    if name.startswith("suffix_decoding_") and method is not SUFFIX:
        return f"it is for suffix, not {method}"
    if name.startswith("fly_") and subject.options.get("rejection_sample_method") not in ("fly", "synthetic"):
        return "it is for rejection_sample_method: fly"
    if name in (*DRAFTER_OPTIONS, "draft_tensor_parallel_size") and method.looks_up:
        return f"{method} has no draft model"
    if name == "draft_tensor_parallel_size" and method.loads_weights and not method.may_stay_on_one_gpu:
        is_smaller = subject.option_integer(name) == 1 < subject.hardware.tensor_parallel
        return f"a drafter for {method} is split over the target's GPUs regardless" if is_smaller else None
    return _why_ignored_lately(name, subject) if is_recent else None


def _why_ignored_lately(name: str, subject: Subject) -> str | None:
    if name == "enforce_eager":
        return "the drafter follows the target's --enforce-eager"
    if name in ("suffix_decoding_max_spec_factor", "suffix_decoding_min_token_prob"):
        return "suffix decoding always drafts the whole proposal"
    if name == "parallel_drafting" and (subject.method.in_blocks or not subject.option_on(name)):
        return "the method alone decides that"
    is_assistant = subject.drafter and subject.drafter.is_assistant
    if name in ("attention_backend", "kv_cache_dtype") and is_assistant:
        return "a Gemma 4 assistant reads the target's cache, with the target's backend"
    return None
