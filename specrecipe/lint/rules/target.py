"""Whether the release can serve the target on this GPU, and which checks lint had to skip."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    MTP,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.json_file import stamp
from specrecipe.facts.features import Feature
from specrecipe.lint.backends import backends_of
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import other_releases
from specrecipe.lint.subject import CONTEXT, DRAFTER, MODEL, Subject
from specrecipe.recipe.source import Route
from specrecipe.recipe.values import is_folder

ALLOW_LONG = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
NOT_ON_ROCM = ("bitsandbytes", "gguf")
LOCK = "Run `specrecipe lock`."


def _checkpoints(subject: Subject) -> Iterator[tuple[Route, str, Checkpoint | None]]:
    yield MODEL, subject.plan.target.name, subject.target
    if subject.recipe.speculation.drafter and subject.method.loads_weights:
        yield DRAFTER, subject.recipe.speculation.drafter, subject.drafter


@rule(
    "missing-checkpoint", "error", "A relative folder holds no checkpoint.", source="vllm/transformers_utils/config.py"
)
def missing_checkpoint(subject: Subject) -> Iterator[Fault]:
    """A relative path starts from the file that names it, so lint can look in that folder. An absolute path may exist
    only in the pod, so lint reports it as not checked.
    """
    for route, model, checkpoint in _checkpoints(subject):
        if checkpoint is None and _is_absent(model, subject):
            remedy = "Correct the path. For a folder that only the pod sees, write an absolute path."
            yield Fault(route, f"There is no config.json in {model}.", remedy)
    if "subfolder" in subject.options and subject.target and _is_visible(subject.target):
        inner = f"{subject.target.model.rstrip('/')}/{subject.options['subfolder']}"
        if not _has_config(inner, subject):
            yield Fault(subject.option_route("subfolder"), f"There is no config.json in {inner}.", "Correct the name.")


def _is_absent(model: str, subject: Subject) -> bool:
    return model.startswith(".") and not _has_config(model, subject)


def _has_config(model: str, subject: Subject) -> bool:
    return any(stamp(subject.loaded.folder / model / name) for name in ("config.json", "params.json"))


def _is_visible(checkpoint: Checkpoint) -> bool:
    return checkpoint.origin == "folder" and not checkpoint.borrowed_from


@rule(
    "unknown-architecture",
    "warning",
    "The release has no class for the target's architecture.",
    source="vllm/model_executor/models/registry.py",
)
def unknown_architecture(subject: Subject) -> Iterator[Fault]:
    """vLLM then tries the Transformers backend, which serves many models but is not certain to serve this one."""
    target, release = subject.target, subject.release
    if target and target.architectures and not any(name in release.architectures for name in target.architectures):
        name = target.architectures[0]
        remedy = other_releases(name, release, lambda other: other.architectures)
        yield Fault(MODEL, f"{subject.vllm} has no class for {name}.", remedy or "Test the model before you deploy it.")


@rule(
    "context-too-long",
    "error",
    "The context length is longer than the target supports.",
    source="_get_and_verify_max_len in vllm/config/model.py",
    by_release=True,
)
def context_too_long(subject: Subject) -> Iterator[Fault]:
    """vLLM refuses to start. If you force it with VLLM_ALLOW_LONG_MAX_MODEL_LEN, this is a warning: positions beyond
    the trained range produce NaN or read out of bounds.
    """
    target, stated = subject.target, subject.plan.stated_context
    if not (target and stated and target.context_length) or stated <= target.context_length:
        return
    # Older releases multiplied YaRN's original length by its factor, whatever the config's own limit.
    stretched = (target.rope_original_positions or 0) * (target.rope_factor or 0)
    is_doubtful = target.rope_type is None or (not subject.has(Feature.YARN_KEEPS_CONFIG_LIMIT) and stated <= stretched)
    yield Fault(
        CONTEXT,
        f"{target.model} has a context of {target.context_length:,} tokens, not {stated:,}.",
        f"Lower it to {target.context_length}, or extend the model's RoPE with hf-overrides.",
        "warning" if is_doubtful or subject.variable_on(ALLOW_LONG) else None,
    )


@rule(
    "unsupported-quantization",
    "error",
    "vLLM on ROCm cannot load this quantization.",
    source="supported_quantization in vllm/platforms/rocm.py",
    by_release=True,
)
def unsupported_quantization(subject: Subject) -> Iterator[Fault]:
    """ROCm has kernels for only some of vLLM's quantization methods. On any hardware, vLLM also refuses a
    `quantization` flag that contradicts the checkpoint's config.
    """
    release = subject.release
    for route, model, checkpoint in _checkpoints(subject):
        method = checkpoint and checkpoint.quantization
        if subject.gpu and method in NOT_ON_ROCM and method not in release.rocm_quantizations:
            message = f"{model} is quantized with {method}, which {subject.vllm} cannot load on ROCm."
            yield Fault(route, message, "Use an FP8, MXFP4, AWQ or GPTQ copy.")
    requested = (
        (subject.flag_route("quantization"), subject.args.text("quantization"), subject.target),
        (subject.option_route("quantization"), subject.options.get("quantization"), subject.drafting_checkpoint),
    )
    for route, asked, checkpoint in requested:
        if asked is not None and (refusal := _refusal(str(asked).lower(), checkpoint, route, subject)):
            yield Fault(route, refusal, "Remove it: vLLM reads a checkpoint's quantization from its config.")


def _refusal(method: str, checkpoint: Checkpoint | None, route: Route, subject: Subject) -> str | None:
    release, own = subject.release, checkpoint and checkpoint.quantization
    is_drafters = route[0] == "speculation"
    if is_drafters and not subject.method.loads_weights:
        return None
    if method not in release.quantizations:
        return f"{subject.vllm} has no quantization named {method}." if is_drafters else None
    if subject.gpu and not own and method not in release.rocm_quantizations and checkpoint and checkpoint.complete:
        return f"{subject.vllm} has no {method} quantization on ROCm."
    if (
        method in ("awq", "gptq")
        and checkpoint
        and checkpoint.lacks("quantization")
        and _has_no_sidecar(checkpoint, subject)
    ):
        return f"{checkpoint.model} is not quantized, and {method} cannot be applied while loading."
    # Other names can stand for the checkpoint's own method, or be applied on top of it.
    plain = ("fp8", "awq", "gptq", "compressed-tensors", "quark")
    if checkpoint and own in plain and method in plain and own != method:
        return f"{checkpoint.model} is quantized with {own}, not {method}."
    return None


def _has_no_sidecar(checkpoint: Checkpoint, subject: Subject) -> bool:
    """Older AWQ and GPTQ checkpoints describe themselves in a file beside config.json."""
    return _is_visible(checkpoint) and not any((subject.loaded.folder / checkpoint.model).glob("quant*_config.json"))


@rule(
    "emulated-quantization",
    "warning",
    "This GPU has no instructions for the checkpoint's number format.",
    source="supports_mx in vllm/platforms/rocm.py",
)
def emulated_quantization(subject: Subject) -> Iterator[Fault]:
    """MXFP4 is native only on gfx950 (MI350X, MI355X), and NVFP4 is not native on any AMD GPU. Without native support,
    the weights are converted to a wider type as they are used. That saves memory but not time.
    """
    for route, model, checkpoint in _checkpoints(subject):
        weights = checkpoint and checkpoint.weight_format
        if subject.gpu and (weights == "nvfp4" or (weights == "mxfp4" and subject.gpu.architecture == "gfx942")):
            message = f"{model} has {weights.upper()} weights, for which the {subject.gpu.name} has no instructions."
            yield Fault(route, message, "Measure it against an FP8 copy.")


@rule("not-checked", "note", "Lint lacks some information, so some checks did not run.")
def not_checked(subject: Subject) -> Iterator[Fault]:
    """Lint never counts a skipped check as a pass. It reads a checkpoint's details from a local folder, from
    `specrecipe.lock`, or from the data that ships with specrecipe. Some of the shipped data comes from partial configs.
    """
    for route, model, checkpoint in _checkpoints(subject):
        if checkpoint is None and not _is_absent(model, subject):
            yield _unseen(route, model, subject)
        elif checkpoint and (gaps := list(_gaps(route, checkpoint, subject))):
            remedy = "" if checkpoint.origin == "folder" or is_folder(model) else LOCK
            yield Fault(route, f"Not checked for {model}: {', '.join(gaps)}.", remedy)
    backends = backends_of(subject)
    for stack in backends.with_own_pin:
        if stack.pin and stack.pin.route and backends.is_out_of_reach(stack):
            yield Fault(stack.pin.route, f"Not checked: whether {stack.pin.name} can serve {stack.name}.")
    if "subfolder" in subject.options and not subject.method.looks_up:
        message = "Not checked: the drafter in this subfolder, and whether it matches the target."
        yield Fault(subject.option_route("subfolder"), message)
    if "config" in subject.args:
        message = "Not checked: the flags in this file."
        yield Fault(subject.flag_route("config"), message, "Move them into vllm.args.")


def _unseen(route: Route, model: str, subject: Subject) -> Fault:
    checks = (
        "heads, context, quantization and method" if route == MODEL else "format, and whether it matches the target"
    )
    if route == MODEL and ("hf-overrides" in subject.args or "hf-config-path" in subject.args):
        return Fault(route, f"Not checked for {model}, whose config is replaced or unknown: its {checks}.")
    remedy = f"Set {route[0]}.shapes_from to a checkpoint of the same shape." if is_folder(model) else LOCK
    return Fault(route, f"Not checked for {model}, whose config lint has not read: its {checks}.", remedy)


def _gaps(route: Route, checkpoint: Checkpoint, subject: Subject) -> Iterator[str]:
    method = subject.method
    wanted = {"its attention heads": checkpoint.attention_heads or subject.hardware.tensor_parallel == 1}
    if route == MODEL:
        model = subject.target_class
        wanted["its context"] = checkpoint.context_length or not subject.plan.stated_context
        if method.reads_inner_layers:
            wanted["whether it offers hidden states"] = model is not None
        if method.reads_inner_layers and model and subject.hardware.pipeline_parallel > 1:
            wanted["whether hidden states cross pipeline stages"] = model.aux_states_over_pipeline is not None
    else:
        wanted["its vocabulary"] = checkpoint.vocab_size or 0
        wanted["its context"] = bool(checkpoint.rope_type)
        if method.in_blocks:
            wanted["its trained block size"] = checkpoint.block_size or 0
    if method is MTP and checkpoint is subject.drafting_checkpoint and not checkpoint.drafter_format:
        wanted["whether the MTP tensors are present"] = checkpoint.has_mtp_tensors is not None
    backends = backends_of(subject)
    if stack := backends.target if route == MODEL else backends.drafter:
        wanted["whether its attention backend supports it"] = not backends.lacks_facts(stack)
    yield from (check for check, is_known in wanted.items() if not is_known)
