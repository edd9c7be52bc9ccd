"""A summary of one checkpoint's config and tensors.

The lock file stores these fields, so do not rename them. A field that is added later reads as its default from an older
lock file. So a rule must not report that default as a fault, or call `lacks` on such a field.
"""

from typing import Any, NamedTuple, get_args, get_origin

from specrecipe.base.methods import EAGLE3, MTP, Method, method_named


class Checkpoint(NamedTuple):
    """Facts about a target or a drafter. None means unknown, unless `lacks` says that the fact is absent."""

    model: str
    origin: str  # folder, lock, hub or shipped
    revision: str | None = None  # the commit that these facts were read from
    complete: bool = True  # False for a partial or training config, in which a missing key proves nothing
    borrowed_from: str | None = None  # the model that these shapes came from, if it is another one

    architectures: tuple[str, ...] = ()  # as written, before vLLM renames them
    model_type: str | None = None
    text_model_type: str | None = None  # of the language model, or of a speculator's inner layers
    multimodal: bool = False
    bidirectional_images: bool = False  # an image's tokens attend to each other in both directions
    remote_code: bool = False

    hidden_size: int | None = None
    layers: int | None = None
    attention_heads: int | None = None
    kv_heads: int | None = None
    head_dim: int | None = None
    vocab_size: int | None = None
    experts: int | None = None

    context_length: int | None = None  # the longest --max-model-len that vLLM takes
    rope_type: str | None = None  # default, yarn, llama3, ...
    rope_factor: float | None = None
    rope_original_positions: int | None = None

    # Layer counts by kind of cache. All are None if specrecipe has no formula for the model's layout.
    full_layers: int | None = None
    sliding_layers: int | None = None
    linear_layers: int | None = None
    kv_shared_layers: int | None = None  # the last layers, which read an earlier layer's cache
    sliding_window: int | None = None
    global_kv_heads: int | None = None  # Gemma 4's full layers differ from its sliding ones
    global_head_dim: int | None = None
    value_head_dim: int | None = None
    mla_width: int | None = None  # cached elements for a token and layer; None without MLA
    indexed_tokens: int | None = None  # with sparse attention, how many tokens the indexer picks for each query
    linear_key_heads: int | None = None
    linear_value_heads: int | None = None
    linear_key_dim: int | None = None
    linear_value_dim: int | None = None
    linear_conv_kernel: int | None = None
    linear_state_dtype: str | None = None

    dtype: str | None = None
    quantization: str | None = None  # quant_method: fp8, compressed-tensors, modelopt, ...
    weight_format: str | None = None  # the narrowest in use: fp8, mxfp8, mxfp4, nvfp4, int4, ...
    unquantized_mtp: bool = False  # its list of excluded layers covers the MTP head's experts
    kv_cache_bits: int | None = None  # where the checkpoint asks for a quantized cache
    counted_bytes: int | None = None  # a lower bound on the text model, from the config alone

    # From the safetensors headers; None where they were not read.
    weight_bytes: int | None = None
    embedding_bytes: int | None = None  # embeddings and head, which a drafter may share
    encoder_bytes: int | None = None  # vision and audio towers
    mtp_bytes: int | None = None
    has_mtp_tensors: bool | None = None

    mtp_layers: int | None = None  # as declared, under any of the families' keys
    built_in_dspark: bool = False  # a target with a DSpark drafter inside; see block_size

    # eagle, eagle3, peagle, dflash, dspark, dfly or gemma4_assistant; another speculators type
    # as it is written. None for an ordinary model.
    drafter_format: str | None = None
    speculators_type: str | None = None  # speculators_model_type, in that format only
    verifier: str | None = None
    intended_length: int | None = None
    target_hidden_size: int | None = None  # the width that it expects of its target
    target_layers: int | None = None  # the depth that it expects of its target
    tapped_layers: tuple[int, ...] | None = None  # as vLLM numbers them: 0 to the target's layers
    draft_vocab_size: int | None = None
    mask_token: int | None = None
    block_size: int | None = None
    sample_from_anchor: bool | None = None  # with vLLM's default for the format filled in
    causal: bool | None = None  # False if any layer of a block drafter looks ahead

    def lacks(self, field: str) -> bool:
        """Whether the config certainly has no such fact, as opposed to our not knowing it."""
        return self.complete and getattr(self, field) is None

    @property
    def architecture(self) -> str | None:
        return self.architectures[0] if self.architectures else None

    @property
    def uses_mla(self) -> bool:
        return self.mla_width is not None

    @property
    def method(self) -> Method | None:
        """The vLLM method that this drafter was made for."""
        if self.drafter_format is None:
            return None
        return _METHOD_OF_FORMAT.get(self.drafter_format) or method_named(self.drafter_format)

    @property
    def is_assistant(self) -> bool:
        """Gemma 4's drafter, which reads the target's cache and keeps none."""
        return self.drafter_format == "gemma4_assistant"

    @property
    def trained_length(self) -> int | None:
        """The longest proposal that a block drafter was trained on."""
        if self.block_size is None or self.sample_from_anchor is None:
            return None
        return self.block_size if self.sample_from_anchor else self.block_size - 1

    def lent_to(self, model: str) -> "Checkpoint":
        """A copy of these shapes for another model, without the tensor sizes or the revision."""
        return self._replace(
            model=model,
            borrowed_from=self.borrowed_from or self.model,
            revision=None,
            weight_bytes=None,
            embedding_bytes=None,
            encoder_bytes=None,
            mtp_bytes=None,
            has_mtp_tensors=None,
            unquantized_mtp=False,
        )

    def to_record(self) -> dict[str, Any]:
        """The facts that differ from their defaults, for a JSON file."""
        defaults = self._field_defaults
        facts = self._asdict().items()
        return {name: fact for name, fact in facts if fact != defaults.get(name, fact)}

    @classmethod
    def from_record(cls, model: str, origin: str, record: dict[str, Any]) -> "Checkpoint":
        """Read the output of `to_record`, ignoring fields that a later release has added."""
        facts = {
            name: _checked(name, tuple(fact) if isinstance(fact, list) else fact)
            for name, fact in record.items()
            if name in cls._field_defaults
        }
        return cls(model, origin, **facts)


_METHOD_OF_FORMAT = {"gemma4_assistant": MTP, "peagle": EAGLE3}


def _checked(name: str, fact: Any) -> Any:
    if not _conforms(fact, Checkpoint.__annotations__[name]):
        raise ValueError(f"{name} cannot be {fact!r}")
    return fact


def _conforms(fact: Any, kind: Any) -> bool:
    if get_origin(kind) is tuple:
        return isinstance(fact, tuple) and all(type(item) is get_args(kind)[0] for item in fact)
    if get_args(kind):
        return any(_conforms(fact, choice) for choice in get_args(kind))
    if kind in (int, float):
        return type(fact) in (int, kind) and 0 <= fact < 2**63
    return type(fact) is kind
