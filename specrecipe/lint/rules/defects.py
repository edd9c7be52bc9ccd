"""Defects of particular vLLM releases that the extracted release data does not show."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from specrecipe.base.methods import (
    DFLASH,
    DRAFT_MODEL,
    DSPARK,
    MTP,
    NGRAM,
    NONE,
    SUFFIX,
)
from specrecipe.facts.releases import version_number
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.rules.environment import MODEL_RUNNER
from specrecipe.lint.rules.release import VERSION
from specrecipe.lint.subject import Subject
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.recipe.source import Severity


class Defect(NamedTuple):
    first: str
    fixed: str
    strikes: Callable[[Subject], bool]
    effect: str
    severity: Severity = "error"


def _uses_gemma_assistant(subject: Subject) -> bool:
    if subject.drafter:
        return subject.drafter.is_assistant
    return subject.method is MTP and subject.names_drafter and "gemma-4" in subject.plan.target.name.lower()


def _drafts_mla_steps_on_rocm(subject: Subject) -> bool:
    head = subject.drafting_checkpoint
    return bool(subject.gpu and subject.method.reads_hidden_states and subject.length > 1 and head and head.uses_mla)


def _is_under_built_in_block(subject: Subject) -> bool:
    head = subject.drafting_checkpoint
    return bool(subject.method is DSPARK and head and head.built_in_dspark and subject.length < (head.block_size or 0))


def _forces_async_lookup(subject: Subject) -> bool:
    return subject.method in (NGRAM, SUFFIX) and bool(subject.args.switch("async-scheduling"))


def _biases_logits(subject: Subject) -> bool:
    request = subject.plan.smoke.request
    return subject.method is not NONE and bool(request.get("min_p") or request.get("logit_bias"))


def _defaults_to_v1_with_dspark(subject: Subject) -> bool:
    is_v1 = subject.target and subject.target.architecture in ("DeepseekV32ForCausalLM", "DeepseekV4ForCausalLM")
    return bool(subject.method is DSPARK and subject.gpu and is_v1 and MODEL_RUNNER not in subject.env)


def _asks_for_v1_with_dspark(subject: Subject) -> bool:
    return subject.method is DSPARK and subject.env.get(MODEL_RUNNER) == "0"


def _spreads_a_dense_drafter(subject: Subject) -> bool:
    return bool(subject.drafter and subject.drafter.lacks("experts") and subject.args.switch("enable-expert-parallel"))


def _adapts_on_rocm(architecture: str) -> Callable[[Subject], bool]:
    return lambda subject: bool(
        subject.gpu and subject.target and subject.target.architecture == architecture and subject.option_on(ADAPTIVE)
    )


DEFECTS = (
    Defect("0.0", "0.13.0", _drafts_mla_steps_on_rocm, "refuses more than one draft token from an MLA drafter on ROCm"),
    Defect("0.11", "0.15.0", lambda subject: subject.method is DRAFT_MODEL, "refuses draft_model"),
    Defect("0.0", "0.20.0", lambda subject: subject.method is DFLASH, "cannot run DFlash"),
    Defect(
        "0.0", "0.21.0", _uses_gemma_assistant, "treats a Gemma 4 assistant as an ordinary draft model, and refuses it"
    ),
    Defect(
        "0.25",
        "0.27.0",
        _uses_gemma_assistant,
        "can crash at start-up with a Gemma 4 assistant, because the V1 model runner does not give the assistant the "
        "target's embeddings",
        "warning",
    ),
    Defect("0.26", "0.28.0", _is_under_built_in_block, "refuses a proposal shorter than the built-in DSpark block"),
    Defect(
        "0.0",
        "0.34.0",
        lambda subject: subject.method is SUFFIX,
        "needs the arctic-inference package for suffix decoding, but does not list it as a dependency",
        "warning",
    ),
    Defect(
        "0.29",
        "0.31.0",
        _defaults_to_v1_with_dspark,
        f"refuses DSpark for this target on ROCm without {MODEL_RUNNER}=1",
    ),
    Defect("0.29", "0.34.0", _asks_for_v1_with_dspark, f"refuses DSpark with {MODEL_RUNNER}=0"),
    Defect(
        "0.30",
        "0.31.0",
        _spreads_a_dense_drafter,
        "applies expert parallelism to a dense drafter, and then refuses the drafter",
    ),
    Defect(
        "0.28",
        "0.31.0",
        _adapts_on_rocm("DeepseekV4ForCausalLM"),
        "refuses adaptive verification for DeepSeek-V4 on ROCm, once the weights have loaded",
    ),
    Defect(
        "0.28",
        "0.33.0",
        _adapts_on_rocm("DeepseekV41ForCausalLM"),
        "refuses adaptive verification for DeepSeek-V4.1 on ROCm, once the weights have loaded",
    ),
    Defect("0.0", "0.33.0", _forces_async_lookup, "refuses async-scheduling with ngram and suffix"),
    Defect(
        "0.17", "0.35.0", _biases_logits, "rejects min_p and logit_bias under speculation, and smoke.request sets one"
    ),
)


@rule(
    "known-defect",
    "error",
    "The pinned vLLM release has a known defect that affects this configuration.",
    source="vllm/v1/spec_decode/ and vllm/config/ of the releases named",
)
def known_defect(subject: Subject) -> Iterator[Fault]:
    """Some defects exist in only a few releases. For example, a Gemma 4 assistant is refused before 0.21 and can crash
    in 0.25 and 0.26. Other defects affect DFlash, DSpark, MLA and dense drafters, `draft_model`, ngram, suffix
    decoding, adaptive verification, and requests with `min_p` or `logit_bias`. The finding names the first release
    without the defect.
    """
    version = subject.plan.runtime.version
    number = version_number(version)
    for defect in DEFECTS:
        if version_number(defect.first) <= number < version_number(defect.fixed) and defect.strikes(subject):
            severity = defect.severity if subject.image.is_official else "warning"
            yield Fault(VERSION, f"vLLM {version} {defect.effect}.", f"Use {defect.fixed} or later.", severity)
