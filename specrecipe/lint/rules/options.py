"""Rules that check `speculation.options` against the release, the method and the drafter.

Each rule has a tuple of small checks. A check takes an option's name, and returns None unless it has something to say
about that option. Only the first answer is used, so an option gets at most one finding from each rule.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from specrecipe.base.methods import DRAFT_MODEL, DSPARK, METHODS, SUFFIX
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.lint.registries import is_unregistered, may_have_plugins, registered_remedy
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import did_you_mean, other_releases, wanted_of_data
from specrecipe.lint.subject import Subject
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS
from specrecipe.recipe.values import shown

CONFIG = "vllm/config/speculative.py"
DRAFT_TP = "draft_tensor_parallel_size"
OLD_DRAFT_TP = "tensor_parallel_size"  # vLLM declares this key only to refuse it
SUCCESSORS = {
    OLD_DRAFT_TP: f"Write {DRAFT_TP}.",
    "disable_by_batch_size": "Use speculation.schedule, with a length of 0 for the large batches.",
}
FLAG_OF_OPTION = {"moe_backend": "moe-backend", "kv_cache_dtype": "kv-cache-dtype"}
OPTIONS_OF_SOME_METHODS = {"speculator_options", *(name for each in METHODS.values() for name in each.own_options)}
DRAFTER_OPTIONS = ("quantization", "attention_backend", "moe_backend", "kv_cache_dtype", "code_revision", DRAFT_TP)

Answer = TypeVar("Answer")


def _known_options(subject: Subject) -> list[str]:
    """The options that are set and that the release has. `unknown-option` reports the others."""
    return [name for name in subject.options if name in subject.release.speculative_keys]


def _first_answer(
    checks: Iterable[Callable[[str, Subject], Answer | None]], name: str, subject: Subject
) -> Answer | None:
    return next(filter(None, (check(name, subject) for check in checks)), None)


def _reads_fly_options(subject: Subject) -> bool:
    return subject.options.get("rejection_sample_method") in ("fly", "synthetic")


@rule("unknown-option", "error", "The release's speculative config has no such key.", source=CONFIG, by_release=True)
def unknown_option(subject: Subject) -> Iterator[Fault]:
    """An unknown key stops the server, and almost every release adds or removes keys."""
    for name in subject.options:
        if name in TYPED_OPTIONS:
            message = f"{name} has a dedicated key, so it cannot be set as an option."
        elif name == OLD_DRAFT_TP or name not in subject.release.speculative_keys:
            message = f"{subject.vllm} has no speculative option {name}."
        else:
            continue
        yield Fault(subject.option_route(name), message, _what_to_write_instead(name, subject))


def _what_to_write_instead(name: str, subject: Subject) -> str:
    if name == OLD_DRAFT_TP and subject.method.looks_up:
        return f"Remove it: {subject.method} has no draft model."
    if name in TYPED_OPTIONS:
        return f"Set speculation.{TYPED_OPTIONS[name]} instead."
    return (
        SUCCESSORS.get(name)
        or other_releases(name, subject.release, lambda other: other.speculative_keys)
        or did_you_mean(name, subject.release.speculative_keys, "Remove it.")
    )


@rule("invalid-option-value", "error", "An option does not take this value.", source=CONFIG, by_release=True)
def invalid_option_value(subject: Subject) -> Iterator[Fault]:
    """Types and choices come from the release's configuration classes. Some limits depend on another option, on the
    proposal length or on the drafter.
    """
    for name in _known_options(subject):
        if fault := _first_answer((_wrong_value, _unknown_name), name, subject):
            yield fault


def _wrong_value(name: str, subject: Subject) -> Fault | None:
    value = subject.options[name]
    wanted = wanted_of_data(subject.release.speculative_keys[name], value) or _broken_bound(name, subject)
    if not wanted:
        return None
    return Fault(subject.option_route(name), f"{name} cannot be {shown(value)}.", f"It must be {wanted}.")


def _unknown_name(name: str, subject: Subject) -> Fault | None:
    """Some options take the same values as a flag, and a plugin can add to those."""
    flag, value = FLAG_OF_OPTION.get(name), subject.options[name]
    if not (flag and is_unregistered(flag, str(value), subject.release)):
        return None
    return Fault(
        subject.option_route(name),
        f"{subject.vllm} has no {name} named {shown(value)}.",
        registered_remedy(flag, str(value), subject.release),
        "warning" if may_have_plugins(subject) else None,
    )


class OptionRange(NamedTuple):
    lowest: int
    highest: int | None = None
    highest_is: str = ""  # where the upper bound comes from, for the message


def _broken_bound(name: str, subject: Subject) -> str | None:
    """The bound that the option's value breaks, such as "at least 1"."""
    value, allowed = subject.option_integer(name), _allowed_range(name, subject)
    if value is None or allowed is None:
        return None
    if value < allowed.lowest:
        return f"at least {allowed.lowest}"
    if allowed.highest is not None and value > allowed.highest:
        return f"at most {allowed.highest:,}, which is {allowed.highest_is}"
    return None


def _allowed_range(name: str, subject: Subject) -> OptionRange | None:
    """The limits that vLLM checks in code, so that the release's table of keys does not have them."""
    method, drafter = subject.method, subject.drafting_checkpoint
    if name == "prompt_lookup_min" and method.matches_ngrams:
        return OptionRange(1, subject.option_integer("prompt_lookup_max"), "prompt_lookup_max")
    if name.startswith("suffix_decoding_") and method is SUFFIX:
        return _suffix_range(name)
    if name == "fly_window_size" and _reads_fly_options(subject):
        return OptionRange(1, subject.length - 1, "one less than the proposal length")
    if name in ("dspark_draft_topk", "xpress_topc") and drafter:
        return OptionRange(0, drafter.draft_vocab_size or drafter.vocab_size, "the size of the drafter's vocabulary")
    if name == "max_model_len" and method.loads_weights:
        contexts = filter(None, (subject.context, drafter.context_length if drafter else None))
        return OptionRange(1, min(contexts, default=None), "the longest context that both target and drafter allow")
    return None


def _suffix_range(name: str) -> OptionRange:
    if name.endswith("corpus_tokens"):
        return OptionRange(0, 2**31 - 1, "the largest corpus size")
    return OptionRange(1 if name.endswith("tree_depth") else 0)


@rule(
    "misplaced-option",
    "error",
    "vLLM refuses the option with this method, this drafter or another option.",
    source=CONFIG,
    by_release=True,
)
def misplaced_option(subject: Subject) -> Iterator[Fault]:
    """Several options work only with one method or one kind of drafter. With any other, they stop the server."""
    if subject.method.reads is None:  # speculation is off, or the method comes from a plugin
        return
    checks = (_needs_another_method, _needs_another_drafter, _conflicts_with_a_setting, _cannot_be_turned_on)
    for name in _known_options(subject):
        if reason := _first_answer(checks, name, subject):
            yield Fault(subject.option_route(name), f"{name} {reason}.", "Remove it.")


def _needs_another_method(name: str, subject: Subject) -> str | None:
    if name not in OPTIONS_OF_SOME_METHODS or name in subject.method.own_options:
        return None
    methods = " or ".join(each.name for each in METHODS.values() if name in each.own_options)
    return f"is for {methods or 'plugin methods'}, not {subject.method}"


def _needs_another_drafter(name: str, subject: Subject) -> str | None:
    drafter = subject.drafting_checkpoint
    if drafter is None or not drafter.complete:
        return None
    if name == "xpress_topc" and "xpress" not in _architecture(drafter):
        return "is only for XPress drafters"
    if name == "dspark_draft_topk" and not _may_be_qwen3(drafter):
        return "is only for Qwen3 DSpark drafters"
    if name == "draft_lm_head_quantization" and _has_its_own_lm_head(drafter):
        return f"is refused for {drafter.model}, which does not use the target's LM head"
    return None


def _architecture(drafter: Checkpoint) -> str:
    return (drafter.architecture or "").lower()


def _may_be_qwen3(drafter: Checkpoint) -> bool:
    return bool(drafter.speculators_type) or "qwen3" in _architecture(drafter) + (drafter.model_type or "")


def _has_its_own_lm_head(drafter: Checkpoint) -> bool:
    return drafter.is_assistant or (drafter.method is DSPARK and "musespark" not in _architecture(drafter))


def _conflicts_with_a_setting(name: str, subject: Subject) -> str | None:
    if name.startswith("synthetic_") and subject.options.get("rejection_sample_method") != "synthetic":
        return "is only for synthetic acceptance"
    if name == "subfolder" and subject.names_drafter:
        return "names a drafter inside the target, but speculation.drafter names another"
    return None


def _cannot_be_turned_on(name: str, subject: Subject) -> str | None:
    """vLLM accepts these boolean options anywhere while they are false."""
    if not subject.option_on(name):
        return None
    method, samples_drafts = subject.method, subject.options.get("draft_sample_method") == "probabilistic"
    if name == "parallel_drafting" and not method.in_blocks and subject.has(Feature.NO_PARALLEL_EAGLE):
        return f"is refused with {method}: vLLM 0.33.0 was the last release to run P-EAGLE"
    if name == "use_heterogeneous_vocab" and method is not DRAFT_MODEL:
        return f"is for draft_model, not {method}"
    if name == "use_local_argmax_reduction" and method.loads_weights and samples_drafts:
        return "needs greedy drafting, but draft_sample_method is probabilistic"
    if name == "prefill_context_kv_only" and not method.in_blocks:
        return f"is for dflash and dspark, not {method}"
    if name == "prefill_context_kv_only" and not _is_kv_producer(subject):
        return "is for a prefill instance, but kv-transfer-config does not make this server a KV producer"
    return None


def _is_kv_producer(subject: Subject) -> bool:
    return subject.args.mapping("kv-transfer-config").get("kv_role") in ("kv_producer", "kv_both")


@rule("ignored-option", "warning", "The option has no effect here.", source=CONFIG)
def ignored_option(subject: Subject) -> Iterator[Fault]:
    """vLLM accepts these options and silently ignores them, so the server does not do what the recipe says. For
    example, an EAGLE, MTP or DFlash drafter always uses the target's tensor-parallel size.
    """
    checks = (_belongs_to_another_feature, _has_no_drafter_to_configure, _drafter_is_always_split, _is_obsolete)
    for name in _known_options(subject):
        if reason := _first_answer(checks, name, subject):
            yield Fault(subject.option_route(name), f"{name} has no effect: {reason}.", "Remove it.")


def _belongs_to_another_feature(name: str, subject: Subject) -> str | None:
    method = subject.method
    if name.startswith("prompt_lookup_") and not method.matches_ngrams:
        return f"it is for ngram, not {method}"
    if name.startswith("suffix_decoding_") and method is not SUFFIX:
        return f"it is for suffix, not {method}"
    if name.startswith("fly_") and not _reads_fly_options(subject):
        return "it is for rejection_sample_method: fly"
    return None


def _has_no_drafter_to_configure(name: str, subject: Subject) -> str | None:
    if name in DRAFTER_OPTIONS and subject.method.looks_up:
        return f"{subject.method} has no draft model"
    return None


def _drafter_is_always_split(name: str, subject: Subject) -> str | None:
    method = subject.method
    asks_for_one_gpu = name == DRAFT_TP and subject.option_integer(name) == 1 and subject.hardware.tensor_parallel > 1
    if asks_for_one_gpu and method.loads_weights and not method.may_stay_on_one_gpu:
        return f"a drafter for {method} is always split across the target's GPUs"
    return None


def _is_obsolete(name: str, subject: Subject) -> str | None:
    """Recent releases still accept these options, but do not read them."""
    if not subject.has(Feature.IGNORES_OLD_OPTIONS):
        return None
    method = subject.method
    if name == "enforce_eager" and method.looks_up:
        return f"{method} has no draft model"
    if name == "enforce_eager":
        return "the drafter follows the target's --enforce-eager"
    if name in ("suffix_decoding_max_spec_factor", "suffix_decoding_min_token_prob"):
        return "suffix decoding always drafts the whole proposal"
    if name == "parallel_drafting" and (method.in_blocks or not subject.option_on(name)):
        return "the method decides whether tokens are drafted in parallel"
    if name in ("attention_backend", "kv_cache_dtype") and subject.drafter and subject.drafter.is_assistant:
        return "a Gemma 4 assistant uses the target's KV cache and attention backend"
    return None
