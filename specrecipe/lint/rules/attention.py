"""Rules that check ROCm's attention backends against the layers of the target and the drafter."""

from collections.abc import Iterator

from specrecipe.base.methods import NONE
from specrecipe.facts.attention import CACHE, HEAD, KIND, MLA, PAGE, PLAIN, SPARSE, AttentionLayer
from specrecipe.facts.features import Feature
from specrecipe.facts.model_names import stem
from specrecipe.lint.backends import (
    BATCH_INVARIANT,
    CONNECTOR_FLAGS,
    FLAG_OF_NEED,
    OPTION,
    Backends,
    Stack,
    backends_of,
)
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.rules.environment import AITER
from specrecipe.lint.settings import did_you_mean, other_releases
from specrecipe.lint.subject import DRAFTER, MODEL, Subject
from specrecipe.recipe.source import Route

SELECTION = "get_attn_backend_cls in vllm/platforms/rocm.py"
ENCODER_FLAG = "mm-encoder-attn-backend"
DEFAULT, AITER_FLASH, TRITON = "ROCM_ATTN", "ROCM_AITER_FA", "TRITON_ATTN"
KNOWN_AS_SPARSE = ("DeepSeek-V3.2", "DeepSeek-V3.2-Exp", "DeepSeek-V3.2-Speciale", "GLM-5", "GLM-5.1", "GLM-5.2")
KIND_IN_WORDS = {PLAIN: "ordinary (non-MLA) attention", MLA: "dense MLA", SPARSE: "sparse MLA"}
NEED_IN_WORDS = {
    "sinks": "attention sinks",
    "images": "two-way attention within an image",
    "window": "sliding windows",
    "non_causal": "non-causal attention",
    "batch_invariance": "batch invariance",
    "connector": "a KV connector",
    "prefill_split": "prefill context parallelism",
    "decode_split": "decode context parallelism",
    "adaptive": "adaptive verification",
}


@rule(
    "unknown-backend",
    "error",
    "The release has no such attention backend, or none for this GPU.",
    source="vllm/v1/attention/backends/registry.py and fa_utils.py",
    by_release=True,
)
def unknown_backend(subject: Subject) -> Iterator[Fault]:
    """An unknown backend name stops the server at once. A backend for another platform, such as FLASH_ATTN or
    FLASHINFER, passes vLLM's configuration checks and fails after the weights have loaded. That case is only a warning
    for a model whose layers choose their own backend, because they may ignore the setting.
    """
    backends = backends_of(subject)
    known = backends.facts.backends
    encoder = (subject.args.text(ENCODER_FLAG) or "").upper()
    written = (
        (subject.attention_backend, backends.target.pin and backends.target.pin.route),
        (str(subject.options.get(OPTION) or "").upper(), subject.option_route(OPTION)),
        (encoder, subject.flag_route(ENCODER_FLAG)),
    )
    for name, route in written:
        if route and name and name not in (*known, "AUTO"):
            remedy = other_releases(name, subject.release, lambda other: other.attention_backends)
            remedy = remedy or did_you_mean(name, known, "Try TRITON_ATTN, or TRITON_MLA for an MLA model.")
            yield Fault(route, f"{subject.vllm} has no attention backend {name}.", remedy)
    for stack in backends.with_own_pin:
        pinned = backends.pinned(stack)
        if pinned and not pinned.runs and stack.pin and stack.pin.route:
            may_ignore = stack.checkpoint and stack.checkpoint.architecture in backends.facts.own_attention
            message = f"{pinned.name} has no kernels for the {subject.hardware.gpu}."
            remedy = _pin_another(stack, backends) or "Remove it, or name a ROCm backend."
            yield Fault(stack.pin.route, message, remedy, "warning" if may_ignore else None)
    if subject.gpu and encoder in known and encoder not in backends.facts.encoder_backends:
        yield Fault(
            subject.flag_route(ENCODER_FLAG),
            f"{encoder} cannot serve an image or audio encoder on ROCm.",
            f"Choose from: {', '.join(backends.facts.encoder_backends)}.",
            "warning",
        )


@rule(
    "unfit-backend",
    "error",
    "The pinned attention backend, or every one that vLLM tries, cannot serve the target or the drafter.",
    source=SELECTION,
    by_release=True,
)
def unfit_backend(subject: Subject) -> Iterator[Fault]:
    """Each backend supports only some head sizes, KV cache types, block sizes and kinds of attention, and vLLM checks
    them only when it builds the model. If you pin a backend, vLLM does not fall back to another. DFlash and DSpark
    drafters usually need non-causal attention, which some backends lack. Other drafters inherit the target's backend,
    even if only one of the two models uses MLA.
    """
    backends, blamed = backends_of(subject), set()
    for stack in backends.stacks:
        refused = next((layer for layer in stack.layers if backends.choice(stack, layer) is None), None)
        fault = refused and _refusal(stack, refused, backends, subject)
        if fault and fault.route not in blamed:
            blamed.add(fault.route)
            yield fault


def _refusal(stack: Stack, layer: AttentionLayer, backends: Backends, subject: Subject) -> Fault | None:
    is_pinned = backends.holds_to_pin(stack, layer)
    tried = [backends.pinned(stack)] if is_pinned else backends.offered(layer)
    lacks = [list(backend.lacks(layer)) for backend in tried if backend and backend.runs]
    if not any(lacks):
        return None  # `unknown-backend` reports this case
    lack = min(filter(None, lacks), key=len)[0]
    route, remedy = _cause(lack, stack, subject)
    whom, wanted = f"{stack.name} on the {subject.hardware.gpu}", _in_words(lack, layer)
    if not (is_pinned and stack.pin):
        message = f"No backend that vLLM tries can serve {whom} with {wanted}."
        return Fault(route, message, _pin_another(stack, backends) or remedy)
    message = f"{stack.pin.name} cannot serve {whom} with {wanted}."
    if other := _pin_another(stack, backends):
        return Fault(stack.pin.route or route, message, f"{other} {remedy}" if lack == "images" else other)
    any_page = stack._replace(layers=[one._replace(page_size=None) for one in stack.layers])
    if lack != PAGE and (other := _pin_another(any_page, backends)):
        return Fault(stack.pin.route or route, message, f"Remove --block-size. {other}")
    return Fault(route, message, remedy)


def _in_words(lack: str, layer: AttentionLayer) -> str:
    sizes = {
        KIND: KIND_IN_WORDS[layer.kinds[0]],
        HEAD: f"a head size of {layer.head_size}",
        CACHE: f"the cache type {layer.cache_type}",
        PAGE: f"a block size of {layer.page_size}",
    }
    return sizes.get(lack) or " and ".join(NEED_IN_WORDS.get(need, need) for need in lack.split("+"))


def _cause(lack: str, stack: Stack, subject: Subject) -> tuple[Route, str]:
    """The setting that requires what the backend lacks, and a remedy."""
    lack = lack.rpartition("+")[2]
    if lack == CACHE or (lack in (HEAD, "window", "non_causal", "sinks") and _narrows_choice(stack)):
        return stack.cache_route, "Use the cache type auto or fp8."
    if lack == PAGE:
        return subject.flag_route("block-size"), "Remove --block-size, so that the backend chooses it."
    if lack == "images":
        return MODEL, "If you serve only text, --language-model-only removes this requirement."
    if lack == "batch_invariance":
        return subject.variable_route(BATCH_INVARIANT), f"Remove {BATCH_INVARIANT}."
    flags = CONNECTOR_FLAGS if lack == "connector" else ["dtype"] if "float" in lack else [FLAG_OF_NEED.get(lack, "")]
    if flag := next((flag for flag in flags if flag in subject.args), None):
        return subject.flag_route(flag), f"Remove --{flag}."
    return (stack.pin and stack.pin.route) or stack.route, "Use another model, or another release."


def _narrows_choice(stack: Stack) -> bool:
    return any(layer.cache_type not in (None, "auto", "fp8") for layer in stack.layers)


def _pin_another(stack: Stack, backends: Backends) -> str:
    """A remedy that names a backend for all the layers, or "" if none of vLLM's usual backends serves them all.

    Triton backends are preferred, because they do not need AITER.
    """
    usual = backends.facts.offered(stack.layers[0], backends.facts.switches) if stack.layers else []
    uses_mla = bool(stack.checkpoint and stack.checkpoint.uses_mla)  # the layers' kind may be unknown
    fitting = [one.name for one in usual if all(map(one.serves, stack.layers)) and (uses_mla or one.kind == PLAIN)]
    if not fitting:
        return ""
    name = min(fitting, key=lambda name: not name.startswith("TRITON"))
    return f"Set `speculation.options.{OPTION}` to {name}." if stack.is_drafter else f"Use --attention-backend {name}."


@rule(
    "sparse-without-aiter",
    "error",
    "The target's sparse attention needs AITER, which is off.",
    source="forward_hip in vllm/model_executor/layers/sparse_attn_indexer.py; vllm-project/recipes#853",
    by_release=True,
)
def sparse_without_aiter(subject: Subject) -> Iterator[Fault]:
    """Sparse attention uses an indexer to pick the tokens that each query attends to. The indexer runs only through
    AITER, except on gfx950 from vLLM 0.30. AITER is off by default, so the server fails in its first step, after the
    weights have loaded. This is a warning if only the model's name suggests sparse attention.
    """
    gpu = subject.gpu
    is_off = bool(subject.env[AITER]) if AITER in subject.env else subject.image.is_official
    if not (gpu and subject.has(Feature.INDEXER_NEEDS_AITER) and is_off) or subject.variable_on(AITER):
        return
    if (gpu.architecture != "gfx950" or not subject.has(Feature.INDEXER_ON_GFX950)) and _has_indexer(subject):
        yield Fault(
            subject.variable_route(AITER) if AITER in subject.env else MODEL,
            f"The sparse attention of {subject.plan.target.name} needs AITER on the {gpu.name}.",
            f"Set {AITER} to 1.",
            None if subject.target else "warning",
        )


def _has_indexer(subject: Subject) -> bool:
    if target := subject.target:
        return bool(target.indexed_tokens) and target.architecture in backends_of(subject).facts.shared_indexer
    return stem(subject.plan.target.name) in map(stem, KNOWN_AS_SPARSE)


@rule(
    "aiter-attention-unused",
    "warning",
    "AITER is on, but attention does not use it.",
    source=f"{SELECTION}; vllm-project/vllm#46596",
)
def aiter_attention_unused(subject: Subject) -> Iterator[Fault]:
    """For models without MLA, vLLM prefers ROCM_ATTN to AITER's attention even when AITER is on. Users report that
    EAGLE-3 and MTP then run at about half the speed that they reach with AITER's backend pinned.
    """
    if not subject.variable_on(AITER) or subject.method is NONE or subject.attention_backend:
        return
    backends = backends_of(subject)
    passed_over = [
        chosen.name == DEFAULT and any(one.name == AITER_FLASH and one.serves(layer) for one in backends.offered(layer))
        for layer, chosen in backends.chosen(backends.target)
    ]
    if passed_over and all(passed_over):
        yield Fault(
            subject.variable_route(AITER),
            "vLLM picks ROCM_ATTN, which is reported to verify drafts at half the speed of AITER's attention.",
            f"Measure with --attention-backend {AITER_FLASH}, and pin whichever is faster.",
        )


@rule(
    "draft-backend-unpinned",
    "note",
    "A block drafter with sliding-window layers uses ROCm's default attention backend.",
    source="vllm-project/vllm#53323",
)
def draft_backend_unpinned(subject: Subject) -> Iterator[Fault]:
    """DFlash and DSpark drafters do not inherit the target's attention backend, and get ROCM_ATTN by default. On that
    backend, drafters with sliding-window layers are reported to have normal acceptance for a single request and very
    low acceptance in a batch.
    """
    if not (subject.gpu and subject.method.in_blocks and subject.drafter and subject.drafter.sliding_layers):
        return
    backends = backends_of(subject)
    stack = backends.drafter
    if (
        stack
        and not stack.pin
        and backends.facts.backends[DEFAULT] in (backends.choice(stack, x) for x in stack.layers)
    ):
        yield Fault(
            DRAFTER,
            "This drafter has sliding-window layers. On ROCM_ATTN, such drafters are reported to have very low "
            "acceptance in batches.",
            f"Set `speculation.options.{OPTION}` to {TRITON}, or smoke-test at a concurrency of 4 or more.",
        )
