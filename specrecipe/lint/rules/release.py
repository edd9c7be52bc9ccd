"""Which vLLM will run, and what is known to be wrong with it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from specrecipe.facts.releases import known_versions, version_number
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import HIDDEN_STATE_METHODS, Subject
from specrecipe.recipe.source import Severity

VERSION = ("vllm", "version")
IMAGE = ("vllm", "image")


@rule("release-without-facts", "warning", "Lint has no facts for the pinned release.")
def release_without_facts(subject: Subject) -> Iterator[Fault]:
    """Flags, keys and architectures change with every release. Lint falls back on the nearest release that it
    knows, and what would be an error there is only a warning.
    """
    version = subject.recipe.vllm.version
    if subject.release.version != version:
        oldest, *_, latest = known_versions() * 2
        remedy = f"Pin a release from {oldest} to {latest}"
        yield Fault(
            VERSION,
            f"There are no facts for vLLM {version}, so {subject.release.version} stands in, at warning level.",
            remedy + (", or upgrade specrecipe." if version_number(version) > version_number(latest) else "."),
        )


@rule("custom-image", "warning", "The image is not one of vLLM's releases.")
def custom_image(subject: Subject) -> Iterator[Fault]:
    """Another image may hold patches, plugins or another release. Lint still checks against `vllm.version`, but
    what depends on the release is only a warning. A mirror or a digest of the official image is not custom.
    """
    if not subject.image.is_official and not subject.image.moves:
        deprecated = subject.image.repository.endswith("rocm/vllm")
        yield Fault(
            IMAGE,
            f"Lint cannot see inside {subject.plan.image}, so checks against {subject.vllm} are at warning level.",
            "rocm/vllm is deprecated: remove vllm.image to run vllm/vllm-openai-rocm."
            if deprecated
            else "Keep vllm.version at the release that the image was built from.",
        )


@rule("moving-image", "error", "The image's tag moves.", source="docs/deployment/docker.md")
def moving_image(subject: Subject) -> Iterator[Fault]:
    """`latest` and `nightly` name another build every few days. A pod that restarts then runs a vLLM that nobody
    checked, beside replicas that run the old one.
    """
    if subject.image.moves:
        yield Fault(
            IMAGE,
            f"{subject.plan.image} can be another build each time that a pod starts.",
            "Name a fixed tag or a digest, or remove vllm.image to run the official image of vllm.version.",
        )


@rule("image-mismatch", "error", "The image is for other hardware, or another release than the recipe declares.")
def image_mismatch(subject: Subject) -> Iterator[Fault]:
    """vLLM's CUDA image finds no device on an AMD node. With the wrong release, lint would check flags and
    methods against a vLLM other than the one that runs.
    """
    image, declared = subject.image, subject.recipe.vllm.version.partition("+")[0]
    if image.platform and image.platform != ("rocm" if subject.gpu else "cpu"):
        built_for = {"rocm": "AMD GPUs", "cuda": "NVIDIA GPUs", "cpu": "CPUs"}[image.platform]
        yield Fault(
            IMAGE,
            f"{subject.plan.image} is built for {built_for}, and hardware.gpu is {subject.hardware.gpu}.",
            "Remove vllm.image: the default is the official image for this hardware.",
        )
    elif subject.recipe.vllm.image and image.version and image.version != declared:
        yield Fault(
            IMAGE,
            f"The image holds vLLM {image.version}, and vllm.version says {declared}.",
            f"Set vllm.version to {image.version}, or remove vllm.image.",
        )


class Defect(NamedTuple):
    first: str
    fixed: str
    strikes: Callable[[Subject], bool]
    effect: str
    severity: Severity = "error"


def _uses_gemma_assistant(subject: Subject) -> bool:
    if subject.drafter:
        return subject.drafter.drafter_format == "gemma4_assistant"
    return subject.method == "mtp" and subject.names_drafter and "gemma-4" in subject.recipe.target.model.lower()


def _drafts_mla_steps_on_rocm(subject: Subject) -> bool:
    head = subject.drafting_checkpoint
    return bool(
        subject.gpu and subject.method in HIDDEN_STATE_METHODS and subject.length > 1 and head and head.uses_mla
    )


def _is_under_built_in_block(subject: Subject) -> bool:
    head = subject.drafting_checkpoint
    return bool(
        subject.method == "dspark" and head and head.built_in_dspark and subject.length < (head.block_size or 0)
    )


def _forces_async_lookup(subject: Subject) -> bool:
    return subject.method in ("ngram", "suffix") and bool(subject.args.switch("async-scheduling"))


def _biases_logits(subject: Subject) -> bool:
    request = subject.recipe.smoke.request
    return subject.method != "none" and bool(request.get("min_p") or request.get("logit_bias"))


DEFECTS = (
    Defect("0.0", "0.13.0", _drafts_mla_steps_on_rocm, "refuses more than one draft token from an MLA drafter on ROCm"),
    Defect("0.11", "0.15.0", lambda subject: subject.method == "draft_model", "refuses draft_model"),
    Defect("0.0", "0.20.0", lambda subject: subject.method == "dflash", "cannot run DFlash"),
    Defect("0.0", "0.21.0", _uses_gemma_assistant, "takes a Gemma 4 assistant for a plain draft model, and refuses it"),
    Defect(
        "0.25",
        "0.27.0",
        _uses_gemma_assistant,
        "can crash at start-up with a Gemma 4 assistant: its V1 runner does not hand it the target's embeddings",
        "warning",
    ),
    Defect("0.26", "0.28.0", _is_under_built_in_block, "refuses a proposal shorter than the built-in DSpark block"),
    Defect(
        "0.0",
        "0.34.0",
        lambda subject: subject.method == "suffix",
        "needs the arctic-inference package for suffix decoding, and does not require it",
        "warning",
    ),
    Defect("0.0", "0.33.0", _forces_async_lookup, "refuses async-scheduling with ngram and suffix"),
    Defect(
        "0.17", "0.35.0", _biases_logits, "rejects min_p and logit_bias under speculation, and smoke.request sets one"
    ),
)


@rule(
    "known-defect",
    "error",
    "The pinned release is known to fail at this.",
    source="vllm/v1/spec_decode/ and vllm/config/speculative.py of the releases named",
)
def known_defect(subject: Subject) -> Iterator[Fault]:
    """Some faults belong to a few releases: MLA drafters on ROCm before 0.13, `draft_model` from 0.11 to 0.14,
    DFlash before 0.20, Gemma 4 assistants before 0.21 and in 0.25 and 0.26, short built-in DSpark proposals in
    0.26 and 0.27, forced async scheduling with ngram or suffix before 0.33, suffix decoding's extra package before
    0.34, and requests with `min_p` or `logit_bias` before 0.35.
    """
    version = subject.recipe.vllm.version
    number = version_number(version)
    for defect in DEFECTS:
        if version_number(defect.first) <= number < version_number(defect.fixed) and defect.strikes(subject):
            severity = defect.severity if subject.image.is_official else "warning"
            yield Fault(VERSION, f"vLLM {version} {defect.effect}.", f"Use {defect.fixed} or later.", severity)
