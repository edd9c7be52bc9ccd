"""The precision of a checkpoint's weights, read from the config formats of the various quantization tools."""

import re
from typing import NamedTuple

from specrecipe.facts.checkpoints.config import Config

_FORMAT_NAME = re.compile(r"nvfp4|mxfp[468]|fp[468]|int[2-8]")
_EXCLUSION_KEYS = ("exclude", "exclude_modules", "ignore", "ignored_layers", "modules_to_not_convert")
_WILDCARDS = re.compile(r"^re:|[\^$*\\]")


class Quantization(NamedTuple):
    method: str | None = None
    weight_format: str | None = None
    kv_cache_bits: int | None = None
    excludes_mtp: bool = False

    @property
    def bits(self) -> int | None:
        """Bits of a quantized weight, not counting scales; None for an unknown scheme."""
        if self.weight_format:
            return _bits(self.weight_format)
        return None if self.method else 16


def read_quantization(text: Config) -> Quantization:
    config = text.section("quantization_config", "compression_config")
    if not config:
        return Quantization()
    formats = [found for found in _formats(config, text) if found]
    cache = config.section("kv_cache_scheme").count("num_bits")
    cache_format = _named(config.text("kv_cache_quant_algo"))
    return Quantization(
        method=config.text("quant_method") or "unknown",
        weight_format=min(formats, key=_bits, default=None),
        kv_cache_bits=cache or (_bits(cache_format) if cache_format else None),
        excludes_mtp=any(_covers_mtp_experts(name, text) for key in _EXCLUSION_KEYS for name in config.texts(key)),
    )


def _covers_mtp_experts(pattern: str, text: Config) -> bool:
    """The wildcards are stripped instead of evaluated, because an untrusted regular expression may never finish."""
    name = ".".join(part for part in _WILDCARDS.sub("", pattern).split(".") if part not in ("", "model"))
    heads = ("mtp", "mtp.layers", "mtp.layers.0", f"layers.{text.count('num_hidden_layers')}")
    return any(name in (head, f"{head}.mlp") or f"{name}.".startswith(f"{head}.mlp.experts.") for head in heads)


def _formats(config: Config, text: Config) -> list[str | None]:
    groups = [group.section("weights") for group in config.section("config_groups").subsections()]
    quark = [
        config.section("global_quant_config"),
        *config.section("layer_quant_config").subsections(),
    ]
    bits = 4 if config.has("load_in_4bit") else config.count("bits", "w_bit")
    return [
        _named(config.text("quant_algo")),
        _named(config.text("quant_method")),
        *(_of_group(weights) for weights in groups),
        *(_microscaled(part.section("weight").text("dtype")) for part in quark),
        _microscaled(text.text("expert_dtype")),
        f"int{bits}" if bits and bits <= 8 else None,
    ]


def _of_group(weights: Config) -> str | None:
    bits = weights.count("num_bits")
    if not bits or bits > 8:
        return None
    if weights.text("type") != "float":
        return f"int{bits}"
    if bits == 4:
        return "nvfp4" if weights.count("group_size") == 16 else "mxfp4"
    return f"mxfp{bits}" if weights.count("group_size") == 32 else f"fp{bits}"


def _microscaled(dtype: str | None) -> str | None:
    """Quark and DeepSeek write plain fp4 for MXFP4."""
    named = _named(dtype)
    return f"mx{named}" if named in ("fp4", "fp6") else named


def _named(text: str | None) -> str | None:
    found = _FORMAT_NAME.search((text or "").lower())
    return found[0] if found else None


def _bits(weight_format: str) -> int:
    return int(weight_format[-1])
