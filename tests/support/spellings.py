"""The ways in which a recipe can spell one flag, and vLLM takes it."""

import json

from specrecipe.facts.releases import release_for

RELEASE = release_for("0.35.0")
# The flags that more than one package reads, with values that change what those packages do.
FLAGS = {
    "kv-cache-memory-bytes": "1G",
    "shutdown-timeout": "600",
    "gpu-memory-utilization": "0.5",
    "max-num-seqs": "4",
    "max-num-batched-tokens": "8",
    "served-model-name": "chat",
    "ssl-certfile": "/tls/server.crt",
    "kv-cache-dtype": "fp8",
    "api-key": "open-sesame",
    "per-request-spec-decode-metrics": "detailed",
    "enforce-eager": True,
    "disable-log-stats": True,
    "enable-prefix-caching": False,
    "enable-chunked-prefill": False,
    "enable-lora": True,
    "compilation-config": {"cudagraph_mode": "NONE", "pass_config": {"fuse_norm_quant": True}},
    "attention-config": {"backend": "TRITON_MLA"},
    "hf-overrides": {"max_position_embeddings": 4096},
}


def spellings(name, value):
    """Each as the text of a YAML flow mapping's entries."""
    setting = RELEASE.flags[name]
    keys = _names([f"--{name}", *(alias for alias in setting.aliases if alias.startswith("--"))])
    if isinstance(value, bool):
        words = {True: ("true", "yes", "On"), False: ("false", "no", "OFF")}
        negative = [f"{key}: {word}" for key in _names(setting.negations) for word in words[not value]]
        return [f"{key}: {word}" for key in keys for word in words[value]] + negative
    if isinstance(value, dict):
        whole = [f"{key}: {text}" for key in keys for text in (json.dumps(value), f"'{json.dumps(value, indent=1)}'")]
        return whole + [", ".join(_dotted(key, value)) for key in keys]
    return [f"{key}: {text}" for key in keys for text in (value, f"'{value}'", f"[{value}]")]


def _names(flags):
    shortest = [next(flag[:end] for end in range(3, 99) if RELEASE.in_full(flag[:end]) == flag) for flag in flags]
    return [form for flag in (*flags, *shortest) for form in (flag[2:], flag, flag[2:].replace("-", "_"))]


def _dotted(key, value):
    if not isinstance(value, dict):
        return [f"{key}: {json.dumps(value)}"]
    return [entry for name, item in value.items() for entry in _dotted(f"{key}.{name}", item)]
