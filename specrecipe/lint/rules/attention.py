"""ROCm's attention backends against the layers that they must serve."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    NONE,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.facts.releases import AttentionBackend
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.rules.environment import AITER
from specrecipe.lint.settings import did_you_mean, other_releases
from specrecipe.lint.subject import DRAFTER, Subject
from specrecipe.recipe.source import Route

SELECTION = "get_attn_backend_cls in vllm/platforms/rocm.py"
NVIDIA_ONLY = ("FLASHINFER", "CUTLASS", "FLASHMLA", "TOKENSPEED")
OPTION = "attention_backend"


def _target_route(subject: Subject) -> Route:
    return subject.flag_route("attention-backend" if "attention-backend" in subject.args else "attention-config")


def _drafter_backend(subject: Subject) -> str | None:
    name = str(subject.options.get(OPTION, "auto")).upper()
    return None if name == "AUTO" else name


@rule(
    "unknown-backend",
    "error",
    "The release has no such attention backend.",
    source="vllm/v1/attention/backends/registry.py",
    by_release=True,
)
def unknown_backend(subject: Subject) -> Iterator[Fault]:
    """An unknown name stops the server. One of NVIDIA's backends is a warning: it passes the configuration, and
    its library is not in the ROCm image.
    """
    backends = subject.release.attention_backends
    encoder = subject.args.text("mm-encoder-attn-backend")
    pinned = (
        (subject.attention_backend, _target_route(subject)),
        (_drafter_backend(subject), subject.option_route(OPTION)),
        (encoder and encoder.upper(), subject.flag_route("mm-encoder-attn-backend")),
    )
    for name, route in pinned:
        if name and name not in backends:
            remedy = other_releases(name, subject.release, lambda other: other.attention_backends)
            remedy = remedy or did_you_mean(name, backends, "Try TRITON_ATTN, or TRITON_MLA for an MLA model.")
            yield Fault(route, f"{subject.vllm} has no attention backend {name}.", remedy)
        elif name and subject.gpu and name.startswith(NVIDIA_ONLY):
            yield Fault(route, f"{name} is a backend for NVIDIA GPUs.", "Remove it, or name a ROCm one.", "warning")


@rule(
    "unfit-backend",
    "error",
    "The pinned attention backend cannot serve the target or the drafter.",
    source=SELECTION,
    by_release=True,
)
def unfit_backend(subject: Subject) -> Iterator[Fault]:
    """A pinned backend has no fallback, and is tested only as the model is built. DFlash and DSpark drafters
    usually attend in both directions, which some backends cannot. EAGLE drafters inherit the target's backend,
    even where only one of the two uses MLA.
    """
    backends, target, drafter = subject.release.attention_backends, subject.target, subject.drafter
    if not subject.gpu:
        return
    pinned = backends.get(subject.attention_backend or "")
    if pinned and target and (lack := _lack(pinned, target, subject)):
        remedy = f"Remove it, or use {_safe_backend(target)}."
        yield Fault(_target_route(subject), f"{pinned.name} cannot serve {target.model}: {lack}.", remedy)
    if drafter is None or drafter.is_assistant:
        return
    own = _drafter_backend(subject)
    inherits = subject.method.inherits_backend and subject.has(Feature.EAGLE_INHERITS_BACKEND)
    backend = backends.get(own) if own else pinned if inherits else None
    if backend and (lack := _lack(backend, drafter, subject)):
        yield Fault(
            subject.option_route(OPTION) if own else _target_route(subject),
            f"{backend.name} cannot serve the drafter {drafter.model}: {lack}.",
            f"Set {OPTION}: {_safe_backend(drafter)} in speculation.options.",
        )


def _safe_backend(checkpoint: Checkpoint) -> str:
    return "TRITON_MLA" if checkpoint.uses_mla else "TRITON_ATTN"


def _lack(backend: AttentionBackend, checkpoint: Checkpoint, subject: Subject) -> str | None:
    uses_mla = checkpoint.uses_mla and not subject.variable_on("VLLM_MLA_DISABLE")
    is_plain = checkpoint.complete and checkpoint.full_layers is not None and not checkpoint.uses_mla
    if uses_mla and backend.mla is False:
        return "it has no MLA"
    if is_plain and backend.mla and not checkpoint.built_in_dspark:
        return "it is only for MLA"
    if checkpoint.causal is False and checkpoint.drafter_format:
        on_gfx942 = subject.gpu and subject.gpu.architecture == "gfx942"
        if backend.non_causal is False or (backend.name == "ROCM_AITER_MLA" and on_gfx942):
            return f"it has no non-causal attention on the {subject.hardware.gpu}"
    for size in (checkpoint.head_dim, checkpoint.global_head_dim) if is_plain else ():
        if size in backend.refused_head_sizes:
            return f"it has no kernel for heads of {size}"
    takes_images = not subject.args.switch("language-model-only") and "limit-mm-per-prompt" not in subject.args
    if (
        checkpoint.multimodal
        and checkpoint.bidirectional_images
        and takes_images
        and backend.bidirectional_images is False
    ):
        return "it cannot attend within an image, and language-model-only is not set"
    return "it has no attention sinks" if checkpoint.model_type == "gpt_oss" and backend.sinks is False else None


@rule(
    "aiter-attention-unused",
    "warning",
    "AITER is on, and attention does not use it.",
    source=f"{SELECTION}; vllm-project/vllm#46596",
)
def aiter_attention_unused(subject: Subject) -> Iterator[Fault]:
    """Without MLA, vLLM puts ROCM_ATTN ahead of AITER's attention even when AITER is on. Users report EAGLE-3 and
    MTP at about half the speed that they reach with the backend pinned.
    """
    target = subject.target
    if not (subject.gpu and target and subject.variable_on(AITER)) or subject.method is NONE:
        return
    if subject.attention_backend or "kv-transfer-config" in subject.args or subject.env.get(f"{AITER}_MHA") == "0":
        return
    backends = [subject.release.attention_backends.get(name) for name in ("ROCM_ATTN", "ROCM_AITER_FA")]
    is_plain = target.full_layers is not None and not target.uses_mla and target.complete
    if is_plain and not any(backend is None or _lack(backend, target, subject) for backend in backends):
        yield Fault(
            subject.variable_route(AITER),
            "vLLM picks ROCM_ATTN over AITER's attention, which is reported to verify drafts at half the speed.",
            "Measure with attention-backend: ROCM_AITER_FA in vllm.args, and pin whichever is faster.",
        )


@rule(
    "draft-backend-unpinned",
    "note",
    "A sliding-window block drafter is left on ROCm's default backend.",
    source="vllm-project/vllm#53323",
)
def draft_backend_unpinned(subject: Subject) -> Iterator[Fault]:
    """DFlash and DSpark drafters choose their own backend, whatever the target's, and get ROCM_ATTN. With
    sliding-window layers, acceptance there has been normal for one request and has collapsed in a batch.
    """
    drafter = subject.drafter
    if not subject.gpu or not subject.method.in_blocks or _drafter_backend(subject):
        return
    if drafter and drafter.sliding_layers and not drafter.uses_mla:
        yield Fault(
            DRAFTER,
            "Drafters with sliding-window layers, like this one, have lost their acceptance in batches on ROCM_ATTN.",
            f"Set {OPTION}: TRITON_ATTN in speculation.options, or smoke-test at a concurrency of 4 or more.",
        )
