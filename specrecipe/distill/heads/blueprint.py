"""What a head's config.json means to vLLM, and which configs are refused. Nothing here imports torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DSPARK, Method
from specrecipe.distill.kinds import QWEN_EAGLE, check_variant
from specrecipe.facts.checkpoints.config import Config
from specrecipe.facts.checkpoints.drafters import drafter_facts, is_causal
from specrecipe.facts.checkpoints.layers import SLIDING

_SIZES = ("hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "vocab_size")
_ROTARY_KINDS = ("default", "linear", "llama3", "yarn")


@dataclass(frozen=True)
class Reach:
    """What one layer's attention sees of the context and of its own proposal."""

    window: int | None
    causal: bool


@dataclass(frozen=True)
class Blueprint:
    method: Method
    config: dict[str, Any]  # as written
    taps: tuple[int, ...]  # the target's hidden states that it reads: 0 is the embedding, N the output of layer N
    target_width: int
    mask_token: int | None
    drafts_from_anchor: bool  # a block's first row drafts too, and is not only the anchor

    @cached_property
    def keys(self) -> Config:
        return Config(self.config).language_model()

    @property
    def is_speculators(self) -> bool:
        return self.keys.has("speculators_config")

    @property
    def layer_config(self) -> dict[str, Any]:
        return Config(self.config).section("transformer_layer_config").values or self.config

    @property
    def draft_vocabulary(self) -> int:
        return int(self.keys.count("draft_vocab_size") or self.layer_config["vocab_size"])

    @property
    def normalises_queries(self) -> bool:
        """vLLM builds every block drafter from Qwen3 layers, whatever its config calls them."""
        if self.is_speculators:
            return self.method.in_blocks or self.keys.text("model_type") == "qwen3"
        return self.method.in_blocks or _architecture(self.keys) in QWEN_EAGLE

    def reach(self, layer: int) -> Reach:
        """Follows `_resolve_layer_attention` in vLLM's qwen3_dflash.py. EAGLE-3 is always causal."""
        dflash, kinds = self.keys.section("dflash_config"), self.keys.texts("layer_types")
        slides = SLIDING in kinds[layer : layer + 1] or (dflash.has("use_swa") and SLIDING not in kinds)
        window = dflash.count("swa_window_size") or self.keys.count("sliding_window")
        alone = Config(self.keys.values | {"layer_types": list(kinds[layer : layer + 1])})
        causal = not self.method.in_blocks or bool(is_causal(alone, self.method.name, complete=True))
        return Reach(window if slides else None, causal)


def blueprint_of(config: dict[str, Any], method: Method, name: str, target_layers: int) -> Blueprint:
    keys, facts = Config(config).language_model(), drafter_facts(Config(config), {}, complete=True)
    check_variant(name, method, facts.get("speculators_type") or _architecture(keys), keys.has("kv_lora_rank"))
    for reason, remedy in _refusals(keys, facts, method):
        raise SpecrecipeError(f"The drafter {name} cannot be trained: {reason}.", remedy)
    return Blueprint(
        method=method,
        config=config,
        # vLLM collects them in the order of the layers, whatever the config's order.
        taps=tuple(sorted(facts.get("tapped_layers") or default_taps(target_layers))),
        target_width=keys.count("target_hidden_size", "hidden_size") or 0,
        mask_token=facts.get("mask_token"),
        drafts_from_anchor=bool(facts.get("sample_from_anchor")),
    )


def default_taps(target_layers: int) -> tuple[int, ...]:
    """vLLM's, for an EAGLE-3 config that names none."""
    return 2, target_layers // 2, target_layers - 3


def _architecture(keys: Config) -> str:
    return "".join(keys.texts("architectures")[:1])


def _refusals(keys: Config, facts: dict[str, Any], method: Method) -> Iterator[tuple[str, str]]:
    kind, architecture = facts.get("speculators_type"), _architecture(keys)
    restore = "Restore the config.json that came with its weights. Sizes must be plain whole numbers."
    if keys.has("quantization_config"):
        yield "it is quantized", "Name the checkpoint that it was made from."
    unstated = [key for key in _SIZES + ("markov_rank",) * (method is DSPARK) if not keys.count(key)]
    unstated += ["model_type"] * (not keys.text("model_type")) + ["architectures"] * (not kind and not architecture)
    if method.in_blocks:
        unstated += ["mask_token_id"] * (facts.get("mask_token") is None)
        unstated += ["target_layer_ids"] * (not facts.get("tapped_layers"))
    if unstated:
        yield f"its config.json does not state {', '.join(unstated)}", restore
    for feature in _unbuilt_features(keys):
        yield f"it uses {feature}, which distill does not build", "Train it with the tool that made it."


def _unbuilt_features(keys: Config) -> Iterator[str]:
    dflash, rotary = keys.section("dflash_config"), keys.section("rope_scaling", "rope_parameters")
    sections = (keys, dflash, keys.section("eagle_config"))
    if keys.text("model_type") not in ("llama", "qwen3"):
        yield f"{keys.text('model_type')} layers"
    if any(section.flag("use_aux_hidden_state") is False for section in sections):
        yield "only the target's last hidden state"
    if dflash.has("attention_sink_bias", "attention_value_scale") or keys.has("add_swa_attention_sink_bias"):
        yield "attention sinks or scaled values"
    if (kind := rotary.text("rope_type", "type") or "default") not in _ROTARY_KINDS:
        yield f"{kind} rotary embeddings"
    is_partial = (rotary.number("partial_rotary_factor") or keys.number("partial_rotary_factor") or 1) != 1
    if is_partial or rotary.has("rope_dim", "use_fope") or keys.flag("is_neox_style") is False:
        yield "partial or interleaved rotary embeddings"
    if keys.text("markov_head_type") not in ("vanilla", None):
        yield f"a {keys.text('markov_head_type')} Markov head"
