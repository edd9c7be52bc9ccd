"""Whether the release and the target support the method."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    DFLY,
    MTP,
    NONE,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.releases import Release, latest_version, release_for
from specrecipe.lint.registries import may_have_plugins
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import did_you_mean, other_releases
from specrecipe.lint.subject import DRAFTER, LENGTH, METHOD, MODEL, Subject
from specrecipe.recipe.source import Severity

CONFIG = "vllm/config/speculative.py"
WITHOUT_HEAD = "Choose a method that uses a separate drafter, or ngram."


@rule("unknown-method", "error", "The release has no such method.", source=CONFIG, by_release=True)
def unknown_method(subject: Subject) -> Iterator[Fault]:
    """Releases add and remove methods. For example, DSpark was added in 0.25, and Medusa was removed in 0.33."""
    method, release = subject.method.name, subject.release
    if subject.method is not NONE and method not in release.methods:
        remedy = other_releases(method, release, lambda other: other.methods)
        remedy = remedy or did_you_mean(method, {*release.methods.values(), NONE.name}, "")
        known = ", ".join(sorted(set(release.methods.values())))
        is_open = not release.speculative_keys["method"].choices
        severity: Severity = "warning" if is_open and may_have_plugins(subject) else "error"
        yield Fault(METHOD, f"{subject.vllm} has no method {method}.", remedy or f"Choose from: {known}.", severity)


@rule("renamed-method", "warning", "The method's name is deprecated.", source=CONFIG)
def renamed_method(subject: Subject) -> Iterator[Fault]:
    """vLLM replaces model-specific MTP names, such as `deepseek_mtp`, with `mtp`, and logs a warning."""
    written = subject.recipe.speculation.method
    if written != subject.method.name:
        yield Fault(METHOD, f"{written} is a deprecated name for {subject.method}.", f"Write {subject.method}.")


@rule(
    "method-against-target",
    "error",
    "The target cannot be served with this method.",
    source="vllm/v1/worker/gpu/spec_decode/eagle/eagle3_utils.py and vllm/model_executor/models/config.py",
    by_release=True,
)
def method_against_target(subject: Subject) -> Iterator[Fault]:
    """EAGLE-3, DFlash and DSpark read hidden states from the target's inner layers, so the target's model class must
    provide them. vLLM checks this only after loading the weights. Lint checks the class that runs on ROCm, which can
    lag behind the one for NVIDIA GPUs.
    """
    method, target, model = subject.method, subject.target, subject.target_class
    if target is None or method.name not in subject.release.methods:
        return
    family = target.text_model_type or target.model_type or ""
    if method.reads_inner_layers and model and not model.aux_states:
        remedy = other_releases(model.name, subject.release, lambda other: _if_aux_states(model.name, other))
        message = f"In {subject.vllm} on ROCm, {model.name} does not provide the hidden states that {method} reads."
        yield Fault(
            METHOD, message, remedy or "Use mtp if the target has an MTP head. Otherwise use draft_model or ngram."
        )
    elif family.startswith("qwen4_exp") and not (method is MTP or method.matches_ngrams):
        yield Fault(METHOD, f"Qwen4Exp refuses {method}.", "Use mtp or ngram.")
    elif method is DFLY and not family.startswith("hy_v4"):
        yield Fault(METHOD, f"dfly is only for Hy v4 targets, and this is {family}.", "Choose another method.")


def _if_aux_states(name: str, release: Release) -> list[str]:
    model = release.architectures.get(name)
    return [name] if model and model.aux_states else []


def _native_head(subject: Subject) -> Checkpoint | None:
    """The checkpoint that should hold an MTP head."""
    head = subject.drafting_checkpoint
    return head if subject.method is MTP and head and not head.drafter_format else None


@rule("no-mtp-head", "error", "The target has no MTP head that vLLM can run.", source=f"hf_config_override in {CONFIG}")
def no_mtp_head(subject: Subject) -> Iterator[Fault]:
    """vLLM's configuration accepts `mtp` for any model, and the server fails minutes later while loading. Distilled
    models have no MTP head. Gemma 4 keeps its head in a separate assistant checkpoint. Some DeepSeek checkpoints store
    a DSpark drafter in place of the head.
    """
    head = _native_head(subject)
    if head is None:
        return
    route = DRAFTER if subject.names_drafter else METHOD
    if head.built_in_dspark or head.model_type == "deepseek_v41":
        yield Fault(route, f"{head.model} holds a DSpark drafter where an MTP head would be.", "Use method: dspark.")
    elif (head.model_type or "").startswith("gemma4"):
        remedy = "Set speculation.drafter to the target's assistant, whose name ends in -assistant."
        yield Fault(route, "Gemma 4 keeps its MTP head in a separate checkpoint.", remedy)
    elif known := subject.release.mtp_head(head):
        if head.lacks("mtp_layers") and head.has_mtp_tensors is None and not known.layers:
            message = f"The config of {head.model} declares no MTP layers."
            yield Fault(route, message, "Run `specrecipe lock`, so that lint can look for the tensors.", "warning")
    elif head.lacks("mtp_layers") and not release_for(latest_version()).mtp_head(head):
        yield Fault(route, f"{head.model} has no MTP head.", WITHOUT_HEAD)
    else:
        yield _unmapped_head(head, subject)._replace(route=route)


def _unmapped_head(head: Checkpoint, subject: Subject) -> Fault:
    family = head.model_type or head.architecture or head.model
    later = other_releases(family, subject.release, lambda other: [family] if other.mtp_head(head) else [])
    # The Transformers backend can run heads that vLLM has no class for.
    is_certain = later and subject.plan.runtime.is_certain
    message = f"{subject.vllm} has no MTP class for {family}."
    return Fault(METHOD, message, later or WITHOUT_HEAD, "error" if is_certain else "warning")


@rule(
    "no-mtp-tensors",
    "error",
    "The checkpoint's MTP weights were removed.",
    source="vllm/model_executor/model_loader/default_loader.py; vllm-project/vllm#35548",
)
def no_mtp_tensors(subject: Subject) -> Iterator[Fault]:
    """Quantizing or fine-tuning often drops the head's tensors and keeps the config that declares them. The server
    then fails to load, or drafts from uninitialised memory and accepts nothing.
    """
    head = _native_head(subject)
    if head is None or head.has_mtp_tensors is not False or subject.args.text("load-format") == "dummy":
        return
    if head.mtp_layers or subject.release.mtp_head(head):
        yield Fault(
            DRAFTER if subject.names_drafter else MODEL,
            f"The weights of {head.model} include no MTP tensors.",
            "Serve a copy that includes them, or choose another method.",
        )


@rule(
    "mtp-length",
    "error",
    "The proposal length is not a multiple of the number of MTP layers.",
    source="resolve_num_speculative_tokens in vllm/v1/worker/gpu/spec_decode/speculator_config.py",
    by_release=True,
)
def mtp_length(subject: Subject) -> Iterator[Fault]:
    """If the proposal is longer than the number of MTP layers, vLLM runs all the layers again. The length must then be
    a multiple of that number.
    """
    head = _native_head(subject)
    if head and (known := subject.release.mtp_head(head)):
        layers, length = known.layers or head.mtp_layers, subject.length
        if layers and length > layers and length % layers:
            below = length - length % layers
            message = (
                f"{head.model} has {layers} MTP layers, and the proposal length of {length} is not a multiple of that."
            )
            yield Fault(LENGTH, message, f"Use {below} or {below + layers}, or any length up to {layers}.")


@rule(
    "ngram-on-hybrid",
    "warning",
    "N-gram speculation has corrupted the output of hybrid models.",
    source="vllm-project/vllm#39273",
)
def ngram_on_hybrid(subject: Subject) -> Iterator[Fault]:
    """With linear-attention layers, vLLM is reported to read the state from the wrong slot after drafts are accepted,
    without any error. The reports cover releases up to 0.28. It is not known whether later releases are affected.
    """
    target, model = subject.target, subject.target_class
    if subject.method.matches_ngrams and target and (target.linear_layers or (model and model.hybrid)):
        yield Fault(
            METHOD,
            f"{target.model} has linear-attention layers, where ngram is reported to corrupt the output.",
            "Prefer mtp, or compare the output with a baseline in `specrecipe smoke`.",
        )
