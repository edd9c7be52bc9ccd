"""What vLLM can run on ROCm: architectures, MTP heads and quantizations."""

import ast
import inspect
import sys
import textwrap
import typing
from collections.abc import Iterator
from typing import Any
from unittest import mock

from image_packages import COMPILED_NAMESPACES

LAYER_COUNT_KEYS = (
    "num_nextn_predict_layers",
    "mtp_num_hidden_layers",
    "num_mtp_modules",
)
PROBED_LAYER_COUNT = 7


def describe() -> dict[str, Any]:
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.model_executor.models import registry
    from vllm.platforms import current_platform
    from vllm.transformers_utils.configs.speculators.algos import SUPPORTED_SPECULATORS_TYPES

    return {
        "architectures": architectures(registry.ModelRegistry.models),
        "mtp_heads": dict(mtp_heads()),
        "speculators_types": sorted(SUPPORTED_SPECULATORS_TYPES),
        "quantizations": sorted(QUANTIZATION_METHODS),
        "rocm_quantizations": sorted(current_platform.supported_quantization),
    }


def architectures(models: dict[str, Any]) -> dict[str, str | None]:
    """Some modules look up compiled operators on import, and others break if those seem to exist."""
    import torch

    found = {name: architecture(model) for name, model in models.items()}
    for namespace in COMPILED_NAMESPACES:
        setattr(torch.ops, namespace, mock.MagicMock())
    sys.modules["vllm.vllm_flash_attn"] = mock.MagicMock()
    return {name: architecture(models[name]) if traits is None else traits for name, traits in found.items()}


def architecture(registered: Any) -> str | None:
    """The traits of a model class as words, or None if it cannot be imported here."""
    from vllm.model_executor.models import interfaces

    try:
        model = registered.load_model_cls()
    except Exception:
        return None
    if not isinstance(model, type):
        return None
    drafts_for = getattr(getattr(model, "speculator_config_class", None), "base_method", None)
    over_pipeline = aux_states_over_pipeline(model)
    traits = {
        "aux": interfaces.supports_eagle3(model),
        "pp": interfaces.supports_pp(model),
        "aux-pp": over_pipeline,
        "no-aux-pp": over_pipeline is False,
        "lora": interfaces.supports_lora(model),
        "hybrid": interfaces.is_hybrid(model),
        "multimodal": interfaces.supports_multimodal(model),
        f"drafts:{drafts_for}": drafts_for,
    }
    return " ".join(trait for trait, present in traits.items() if present)


def aux_states_over_pipeline(model: type, depth: int = 2) -> bool | None:
    """vLLM asks the decoder inside the model, so follow the classes that its constructor builds."""
    if hasattr(model, "supports_aux_hidden_states_over_pp"):
        return bool(model.supports_aux_hidden_states_over_pp)
    if not depth:
        return None
    for ancestor in model.__mro__:
        answers = {aux_states_over_pipeline(part, depth - 1) for part in classes_built_by(ancestor)}
        if answers := answers - {None}:
            return any(answers)
    return None


def classes_built_by(model: type) -> Iterator[type]:
    constructor = inspect.unwrap(vars(model).get("__init__", print))
    if inspect.isfunction(constructor):
        for name in constructor.__code__.co_names:
            found = constructor.__globals__.get(name) or getattr(model, name, None)
            if isinstance(found, type) and found is not model:
                yield found


def mtp_heads() -> Iterator[tuple[str, dict[str, Any]]]:
    """Offer vLLM's rewrite of drafter configs each name in its source, and keep what becomes MTP."""
    from vllm.config import speculative

    rewrite = speculative.SpeculativeConfig.hf_config_override
    tree = ast.parse(textwrap.dedent(inspect.getsource(rewrite)))
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    head_types = typing.get_args(speculative.MTPModelTypes)
    for name in (text for text in texts if isinstance(text, str) and text.isidentifier()):
        model_type, model = (name, "Probe") if name.islower() else ("probe", name)
        try:
            rewritten = rewrite(probe_config(model_type, model))
        except Exception:
            yield name, {}  # The name has a branch of its own, which wants a fuller config.
            continue
        if rewritten.model_type in head_types and rewritten.architectures != ["Probe"]:
            layers = getattr(rewritten, "n_predict", None)
            fixed = {"layers": layers} if layers not in (None, PROBED_LAYER_COUNT) else {}
            yield name, {"architecture": rewritten.architectures[0], **fixed}


def probe_config(model_type: str, model: str) -> Any:
    from transformers import PretrainedConfig

    counts = dict.fromkeys(LAYER_COUNT_KEYS, PROBED_LAYER_COUNT)
    text, config = PretrainedConfig(**counts), PretrainedConfig(**counts, mtp_config=counts)
    for part in (text, config):
        part.update({"model_type": model_type, "architectures": [model], "hc_count": 1})
    config.text_config = text
    return config
