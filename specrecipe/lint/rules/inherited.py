"""Settings that suit the target but break its drafter."""

from collections.abc import Iterator

from specrecipe.base.methods import MTP
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.lint.registries import is_unregistered
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import MODEL, Subject
from specrecipe.plan.context import overrides_rope, shares_rope_override
from specrecipe.recipe.source import Route

MOE_OPTION, PRESERVED = "moe_backend", "sleep-preserve-parameter-names"
OBJECT_STORES = ("s3://", "gs://", "az://")
STREAMING_FORMATS = ("auto", "modelexpress", "runai_streamer", "runai_streamer_sharded")


@rule(
    "unquantized-experts",
    "error",
    "The MoE backend has no kernel for experts that are not quantized.",
    source="map_unquantized_backend in vllm/model_executor/layers/fused_moe/oracle/unquantized.py",
    by_release=True,
)
def unquantized_experts(subject: Subject) -> Iterator[Fault]:
    """A drafter inherits `moe-backend`, and quantization tools often leave the MTP layer in 16 bits. vLLM then fails
    after it has loaded the target. This is a warning if the only evidence is the config's list of layers that were
    excluded from quantization.
    """
    args = subject.args
    if args.switch("enable-lora") or "quantization" in args or "quantization-config" in args:
        return
    flag = "moe-backend" if "moe-backend" in args else "kernel-config"
    route, backend = subject.flag_route(flag), args.text("moe-backend") or args.mapping(flag).get(MOE_OPTION)
    if (target := subject.target) and _has_plain_experts(target) and _needs_quantized(backend, subject):
        message = f"The experts of {target.model} are not quantized, and {backend} runs only quantized ones."
        yield Fault(route, message, "Remove it, so that vLLM chooses the backend.")
    elif subject.method.loads_weights and subject.drafting_checkpoint and "quantization" not in subject.options:
        if MOE_OPTION in subject.options:
            route, backend = subject.option_route(MOE_OPTION), subject.options[MOE_OPTION]
        if _needs_quantized(backend, subject):
            yield from _plain_drafter(subject.drafting_checkpoint, route, str(backend), subject)


def _needs_quantized(backend: object, subject: Subject) -> bool:
    name, release = str(backend or "auto").lower().replace("-", "_"), subject.release
    return name not in release.unquantized_moe_backends and not is_unregistered("moe-backend", name, release)


def _has_plain_experts(model: Checkpoint) -> bool:
    """Shapes that are borrowed from another checkpoint do not show whether this one is quantized."""
    return bool(model.experts and model.lacks("quantization") and not (model.weight_format or model.borrowed_from))


def _plain_drafter(head: Checkpoint, route: Route, backend: str, subject: Subject) -> Iterator[Fault]:
    is_excluded = subject.method is MTP and head.experts and head.unquantized_mtp
    if is_excluded or _has_plain_experts(head):
        message = f"The drafter's experts are not quantized, and {backend} runs only quantized ones."
        remedy = f"Give the drafter a backend of its own: set `speculation.options.{MOE_OPTION}` to triton."
        yield Fault(route, message, remedy, "warning" if is_excluded else None)


@rule(
    "object-store",
    "error",
    "Weights in an object store cannot be loaded this way.",
    source="maybe_pull_model_tokenizer_for_runai in vllm/config/model.py",
    by_release=True,
)
def object_store(subject: Subject) -> Iterator[Fault]:
    """For an `s3://`, `gs://` or `az://` model, vLLM copies only the small files to a local folder, and streams the
    weights. It then looks for a built-in drafter's weights in that folder, where they are missing. This affects DSpark
    in every release, and MTP before 0.29.
    """
    model, method = subject.plan.target.name, subject.method
    if not model.lower().startswith(OBJECT_STORES):
        return
    if (load_format := (subject.args.text("load-format") or "auto").lower()) not in STREAMING_FORMATS:
        message = f"The {load_format} loader cannot read an object store."
        yield Fault(subject.flag_route("load-format"), message, "Remove --load-format, or set it to runai_streamer.")
    is_inside = method.built_in and not subject.names_drafter and "subfolder" not in subject.options
    if is_inside and not (method is MTP and subject.has(Feature.STREAMS_MTP)):
        remedy = "Copy the checkpoint to a volume"
        remedy += f", or use vLLM {Feature.STREAMS_MTP.first_release} or later." if method is MTP else "."
        message = f"{subject.vllm} looks for the {method} drafter in a local folder that holds no weights."
        yield Fault(MODEL, message, remedy, "warning" if load_format == "modelexpress" else None)


@rule(
    "unshared-rope",
    "warning",
    "A RoPE override applies to the target but not to its built-in drafter.",
    source="compose_draft_hf_overrides in vllm/config/speculative.py",
)
def unshared_rope(subject: Subject) -> Iterator[Fault]:
    """If you extend the context with YaRN, the drafter keeps the checkpoint's original position range. Acceptance can
    then fall to zero while any request is longer than that range. From 0.35, vLLM passes `rope_parameters` on to the
    drafter, but not `rope_scaling`, which model cards often use.
    """
    args, feature = subject.args, Feature.SHARES_ROPE_OVERRIDES
    is_inside = subject.method.built_in and not subject.names_drafter
    if is_inside and overrides_rope(args) and not shares_rope_override(args, subject.plan.runtime):
        release = "" if subject.has(feature) else f", with vLLM {feature.first_release} or later"
        message = f"{subject.vllm} applies these RoPE settings to the target, and not to its {subject.method} drafter."
        yield Fault(subject.flag_route("hf-overrides"), message, f"Give them under rope_parameters{release}.")


@rule(
    "sleep-discards-drafter",
    "note",
    "Level 2 sleep discards the drafter's weights.",
    source="_discardable_parameters in vllm/v1/worker/gpu_worker.py",
)
def sleep_discards_drafter(subject: Subject) -> Iterator[Fault]:
    """After a level 2 sleep, reloading the weights restores the target but not the drafter. The server still answers
    correctly, but no draft is accepted, so it is slower than without speculation. Level 1 sleep keeps the weights of
    both.
    """
    if not (subject.method.loads_weights and subject.args.switch("enable-sleep-mode")):
        return
    patterns = [word for argument in subject.args.by_name.get(PRESERVED, ()) for word in argument.words]
    remedy = f"Sleep at level 1, or pass --{PRESERVED} 'draft.*'"
    if not subject.has(Feature.PRESERVES_DRAFTER):
        remedy += f" to vLLM {Feature.PRESERVES_DRAFTER.first_release} or later"
    elif any(pattern == "*" or pattern.startswith("draft.") for pattern in patterns):
        return
    message = "After a level 2 sleep, reloading the weights restores the target and not its drafter."
    yield Fault(subject.flag_route("enable-sleep-mode"), message, f"{remedy}.")
