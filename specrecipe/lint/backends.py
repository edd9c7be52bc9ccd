"""The attention layers of the target and the drafter, and the backend that vLLM gives each."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from specrecipe.base.methods import DRAFT_MODEL, MTP
from specrecipe.facts.attention import CACHE, KINDS, MLA, PLAIN, SPARSE, AttentionLayer, Backend, attention_of
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.lint.subject import DRAFTER, METHOD, MODEL, Subject
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.recipe.source import Route

OPTION, CACHE_OPTION, CACHE_FLAG = "attention_backend", "kv_cache_dtype", "kv-cache-dtype"
BATCH_INVARIANT = "VLLM_BATCH_INVARIANT"
FLAG_OF_NEED = {"prefill_split": "prefill-context-parallel-size", "decode_split": "decode-context-parallel-size"}
CONNECTOR_FLAGS = ("kv-transfer-config", "kv-offloading-size")
_DTYPES = {"half": "float16", "float16": "float16", "float": "float32", "float32": "float32"}
_BOUNDARY = 2  # a packed (compressed) KV cache leaves this many layers at each end of the target unpacked


class BackendPin(NamedTuple):
    """An attention backend that is requested by name, so vLLM does not choose one."""

    name: str
    route: Route | None  # None where vLLM pins it for this model


class Stack(NamedTuple):
    """The attention layers of one model, which is either the target or the drafter."""

    name: str  # the model's name in messages
    route: Route
    checkpoint: Checkpoint | None
    layers: list[AttentionLayer]  # one of each kind; empty if they are unknown or bypass vLLM's backend selection
    pin: BackendPin | None
    cache_type: str
    cache_route: Route
    foreseen: bool  # whether lint can tell which backend vLLM picks without a pin

    @property
    def is_drafter(self) -> bool:
        return self.route != MODEL


class Backends:
    """Follows `get_attn_backend_cls` in vLLM's platforms/rocm.py. A CPU has no stacks."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.facts = attention_of(subject.release.version, subject.gpu.architecture if subject.gpu else "")
        self._switched_on = [
            name
            for name, default in self.facts.switches.items()
            if (subject.variable_on(name) if name in subject.env else default)
        ]
        self.target = self._target()
        self.drafter = self._drafter()
        self.stacks = [stack for stack in (self.target, self.drafter) if stack and subject.gpu]

    @property
    def with_own_pin(self) -> list[Stack]:
        return [stack for stack in self.stacks if stack.pin and not (stack.is_drafter and stack.pin == self.target.pin)]

    def pinned(self, stack: Stack) -> Backend | None:
        return self.facts.backends.get(stack.pin.name) if stack.pin else None

    def offered(self, layer: AttentionLayer) -> list[Backend]:
        return self.facts.offered(layer, self._switched_on)

    def holds_to_pin(self, stack: Stack, layer: AttentionLayer) -> bool:
        """Whether vLLM uses the pinned backend for this layer, instead of choosing one itself."""
        pinned = self.pinned(stack)
        if pinned is None:
            return stack.pin is not None
        if packed := self._packed(stack):
            lacks = list(pinned.lacks(layer))
            return lacks != [CACHE] if lacks else self._shares_layout(pinned, packed)
        return True

    def choice(self, stack: Stack, layer: AttentionLayer) -> Backend | None:
        """The backend that vLLM gives the layer, or None if vLLM refuses the layer."""
        tried = [self.pinned(stack)] if self.holds_to_pin(stack, layer) else self.offered(layer)
        packed = self._packed(stack)
        return next((one for one in tried if one and one.serves(layer) and self._shares_layout(one, packed)), None)

    def chosen(self, stack: Stack) -> Iterator[tuple[AttentionLayer, Backend]]:
        """Each layer with its backend, leaving out the layers whose backend lint cannot be sure of."""
        for layer in stack.layers if stack in self.stacks else ():
            is_known = len(layer.kinds) == 1 and layer.head_size and layer.cache_type
            is_certain = self.holds_to_pin(stack, layer) or (stack.foreseen and is_known)
            if is_certain and (backend := self.choice(stack, layer)):
                yield layer, backend

    def is_out_of_reach(self, stack: Stack) -> bool:
        """Whether lint cannot check the pinned backend, however much it knows about the checkpoint."""
        pinned = self.pinned(stack)
        if not (pinned and pinned.runs and stack.checkpoint and stack in self.stacks):
            return False
        return pinned.kind is None or not self._asks_selection(stack.checkpoint)

    def lacks_facts(self, stack: Stack) -> bool:
        """Whether vLLM might refuse the pinned backend because of something that lint does not know."""
        pinned = self.pinned(stack)
        if not (pinned and pinned.runs and stack.checkpoint and stack in self.stacks) or self.is_out_of_reach(stack):
            return False
        may_look_ahead = stack.is_drafter and self._subject.method.in_blocks and stack.checkpoint.causal is None
        if not stack.layers or (may_look_ahead and "non_causal" in pinned.refuses):
            return True
        return any(layer.kinds == KINDS or (pinned.head_sizes and not layer.head_size) for layer in stack.layers)

    def _packed(self, stack: Stack) -> Backend | None:
        """The backend of the stack's packed cache, whose layout the other layers must share."""
        if stack.cache_type not in self.facts.packed_cache_types:
            return None
        return next((one for one in self.facts.backends.values() if stack.cache_type in one.cache_types), None)

    @staticmethod
    def _shares_layout(backend: Backend, other: Backend | None) -> bool:
        return not (other and other.layouts and backend.layouts and set(other.layouts).isdisjoint(backend.layouts))

    def _target(self) -> Stack:
        subject, target = self._subject, self._subject.target
        pin = None
        if name := subject.attention_backend:
            flag = "attention-backend" if "attention-backend" in subject.args else "attention-config"
            pin = BackendPin(name, subject.flag_route(flag))
        elif target and target.global_head_dim not in (None, target.head_dim) and self._has_own_default(target):
            pin = BackendPin("TRITON_ATTN", None)  # Gemma 4, whose layers have different head sizes
        cache = subject.args.text(CACHE_FLAG) or "auto"
        layers = self._layers(target, cache, self._needs_of_server() | self._needs_of_target())
        layers = self._with_unpacked(layers, target, 2 * _BOUNDARY)
        foreseen = bool(target and target.complete and not self._has_own_default(target))
        cache_route = subject.flag_route(CACHE_FLAG)
        return Stack(subject.plan.target.name, MODEL, target, layers, pin, cache, cache_route, foreseen)

    def _drafter(self) -> Stack | None:
        subject, target = self._subject, self.target
        method, drafter, named = subject.method, subject.drafting_checkpoint, subject.plan.speculator.drafter
        if not method.loads_weights or (drafter and drafter.is_assistant):
            return None
        inherits = method.inherits_backend and subject.has(Feature.DRAFTER_INHERITS_BACKEND)
        own = str(subject.options.get(OPTION) or "auto").upper()
        pin = BackendPin(own, subject.option_route(OPTION)) if own != "AUTO" else target.pin if inherits else None
        own_cache = subject.options.get(CACHE_OPTION)
        cache = str(own_cache or subject.args.text(CACHE_FLAG) or "auto")
        needs = self._needs_of_server()
        if method is not DRAFT_MODEL:
            needs |= self._needs_of_target() & {"images"}
        if drafter and drafter.drafter_format and drafter.causal is False:
            needs |= {"non_causal"}
        layers = self._layers(drafter, cache, needs)
        if method is DRAFT_MODEL:  # other drafters continue the target's layer numbers
            layers = self._with_unpacked(layers, drafter, _BOUNDARY)
        if method is MTP:  # it shares the target's config, and may use any kind of layer that the target has
            layers = [layer._replace(needs=layer.needs - {"window"}) for layer in layers[:1]]
        foreseen = bool(
            drafter and drafter.complete and (not method.inherits_backend or (inherits and target.foreseen))
        )
        return Stack(
            f"the drafter {named.name}" if named else f"the drafter in {target.name}",
            DRAFTER if named else METHOD,
            drafter,
            layers,
            pin,
            cache,
            subject.option_route(CACHE_OPTION) if own_cache else target.cache_route,
            foreseen,
        )

    def _with_unpacked(
        self, layers: list[AttentionLayer], checkpoint: Checkpoint | None, count: int
    ) -> list[AttentionLayer]:
        """The layers, allowing for a packed cache that keeps `count` of them in the model's data type."""
        target = self._subject.target
        if self._subject.args.text(CACHE_FLAG) not in self.facts.packed_cache_types or (
            target and target.linear_layers
        ):
            return layers
        packed = layers if checkpoint and (checkpoint.layers or 0) > count else []
        return [*packed, *(layer._replace(cache_type="auto") for layer in layers)]

    def _asks_selection(self, checkpoint: Checkpoint) -> bool:
        """Whether the model's layers get their backend through the selection that this class follows."""
        by_kind = self._subject.args.mapping("attention-config").get("backend_per_kind")
        return not (by_kind or checkpoint.built_in_dspark or checkpoint.architecture in self.facts.own_attention)

    def _has_own_default(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.architecture in self.facts.own_default

    def _layers(self, checkpoint: Checkpoint | None, cache: str, needs: set[str]) -> list[AttentionLayer]:
        args = self._subject.args
        if not (checkpoint and checkpoint.attention_heads and self._asks_selection(checkpoint)):
            return []
        is_known = cache in self.facts.cache_types and "kv-cache-dtype-skip-layers" not in args
        if checkpoint.model_type == "gpt_oss":  # its model class uses attention sinks, which its config omits
            needs = needs | {"sinks"}
        kinds, head = self._kinds_and_head(checkpoint)
        layer = AttentionLayer(kinds, head, cache if is_known else None, args.count("block-size"), frozenset(needs))
        full = layer._replace(head_size=head and (checkpoint.global_head_dim or head))
        if not checkpoint.sliding_layers or kinds != (PLAIN,):
            return [full]
        sliding = layer if args.switch("disable-sliding-window") else layer._replace(needs=layer.needs | {"window"})
        return [full, sliding] if checkpoint.full_layers else [sliding]

    def _kinds_and_head(self, checkpoint: Checkpoint) -> tuple[tuple[str, ...], int | None]:
        if not checkpoint.uses_mla:
            if checkpoint.complete and checkpoint.full_layers is not None:
                return (PLAIN,), checkpoint.head_dim
            may_hide_mla = checkpoint.text_model_type in (None, *self.facts.mla_model_types)
            return KINDS if may_hide_mla else (PLAIN,), None
        if self._subject.variable_on("VLLM_MLA_DISABLE"):
            return (PLAIN,), None
        if checkpoint.text_model_type not in self.facts.mla_model_types:
            return KINDS, None
        if checkpoint.indexed_tokens:
            return (SPARSE,), checkpoint.mla_width
        may_be_sparse = checkpoint.origin == "lock" or not checkpoint.complete
        return (MLA, SPARSE) if may_be_sparse else (MLA,), checkpoint.mla_width

    def _needs_of_server(self) -> set[str]:
        subject, args = self._subject, self._subject.args
        dtype = args.text("dtype") or "auto"
        if dtype == "auto":  # vLLM loads a float32 checkpoint in 16 bits
            dtype = "float16" if subject.target and subject.target.dtype == "float16" else ""
        needs = {
            "connector": args.mapping("kv-transfer-config").get("kv_connector") or "kv-offloading-size" in args,
            "batch_invariance": subject.variable_on(BATCH_INVARIANT),
            _DTYPES.get(dtype, ""): dtype in _DTYPES,
        }
        return {need for need, is_needed in needs.items() if is_needed}

    def _needs_of_target(self) -> set[str]:
        subject, args, target = self._subject, self._subject.args, self._subject.target
        takes_images = not args.switch("language-model-only") and "limit-mm-per-prompt" not in args
        needs = {
            "images": target and target.multimodal and target.bidirectional_images and takes_images,
            "adaptive": subject.option_on(ADAPTIVE),
            **{need: (args.count(flag) or 1) > 1 for need, flag in FLAG_OF_NEED.items()},
        }
        return {need for need, is_needed in needs.items() if is_needed}


@lru_cache(maxsize=1)
def backends_of(subject: Subject) -> Backends:
    """Cached, because several rules ask about the same recipe in turn."""
    return Backends(subject)
