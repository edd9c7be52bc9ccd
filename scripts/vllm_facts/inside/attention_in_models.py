"""Which model classes do not leave attention to the platform's selection, by a reading of their source."""

import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OTHER_PLATFORMS = {"nvidia", "xpu", "cpu", "tpu"}
PACKAGE = re.compile(r"vllm\.models\.(?!common\b)(\w+)[\w.]*")


def describe() -> dict[str, Any]:
    from vllm.model_executor.models import registry

    modules = {name: model.module_name for name, model in registry.ModelRegistry.models.items()}
    return {
        "own_attention": sorted(name for name, module in modules.items() if names_its_backend(module)),
        "own_default": sorted(with_own_default()),
        "shared_indexer": sorted(name for name, module in modules.items() if "SparseAttnIndexer(" in source_of(module)),
        "mla_model_types": mla_model_types(),
    }


@functools.cache
def source_of(module: str) -> str:
    """A model's one file, or all that ROCm uses of its package."""
    package = PACKAGE.match(module)
    if package is None:
        return file_of(module)
    files = (root() / "vllm" / "models" / package[1]).rglob("*.py")
    return "".join(file.read_text() for file in files if OTHER_PLATFORMS.isdisjoint(file.relative_to(root()).parts))


def file_of(module: str) -> str:
    file = root() / f"{module.replace('.', '/')}.py"
    return file.read_text() if file.exists() else ""


def root() -> Path:
    import vllm

    return Path(vllm.__file__).parents[1]


def names_its_backend(module: str) -> bool:
    """A package may also write a layer of its own, or borrow another package's."""
    source = source_of(module)
    if not PACKAGE.match(module):
        return "attn_backend=" in source
    borrowed = (file_of(match[0]) for match in PACKAGE.finditer(source))
    return any(re.search("attn_backend=|def get_attn_backend", text) for text in (source, *borrowed))


def with_own_default() -> Iterator[str]:
    """Those whose configuration may pin a backend where the user has not."""
    from vllm.model_executor.models.config import MODELS_CONFIG_MAP

    for name, update in MODELS_CONFIG_MAP.items():
        if any("attention_config.backend" in inspect.getsource(part) for part in update.__mro__[:-1]):
            yield name


def mla_model_types() -> list[str]:
    """A model of another type gets plain attention, even where its config has a latent rank."""
    from vllm.transformers_utils.model_arch_config_convertor import ModelArchConfigConvertorBase

    constants = ModelArchConfigConvertorBase.is_deepseek_mla.__code__.co_consts
    return sorted({name for group in constants if isinstance(group, tuple) for name in group if name.islower()})
