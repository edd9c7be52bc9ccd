"""What vLLM takes beyond the lists that its parser and `envs.py` show."""

import ast
import inspect
import re
from pathlib import Path
from typing import Any

# An environment lookup, or a constant that holds a variable's name for one.
VARIABLE_READ = re.compile(r"""(?:getenv\(|environ\.get\(|_ENV\w* =)\s*["'](VLLM_\w+)["']""")


def widen(flags: dict[str, Any]) -> None:
    """The parser only suggests tokenizer modes, and the configuration puts some words in lower case."""
    from vllm.renderers.registry import RENDERER_REGISTRY
    from vllm.tokenizers.registry import TokenizerRegistry

    mode = flags["tokenizer-mode"]
    mode["suggestions"] = sorted({*mode["suggestions"], *TokenizerRegistry.tokenizers, *RENDERER_REGISTRY.renderers})
    for field in lowered_fields():
        flags[field.replace("_", "-")]["lowered"] = True


def lowered_fields() -> set[str]:
    from vllm.config import ModelConfig

    validators = ModelConfig.__pydantic_decorators__.field_validators.values()
    return {
        field
        for validator in validators
        if validator.info.mode != "wrap" and validator.func("aB") == "ab"
        for field in validator.info.fields
    }


def variables_read_directly() -> set[str]:
    import vllm

    sources = Path(vllm.__file__).parent.rglob("*.py")
    return {name for source in sources for name in VARIABLE_READ.findall(source.read_text())}


def unquantized_moe_backends(backends: list[str]) -> list[str]:
    """Those that have a kernel for 16-bit experts, and those for which vLLM chooses one by itself."""
    from vllm.model_executor.layers.fused_moe.oracle import unquantized

    passed_over = {
        constant.value
        for node in ast.walk(ast.parse(inspect.getsource(unquantized)))
        if isinstance(node, ast.Compare) and ast.unparse(node.left) == "runner_backend"
        for constant in ast.walk(node)
        if isinstance(constant, ast.Constant)
    }
    assert "auto" in passed_over

    def has_kernel(name: str) -> bool:
        try:
            return bool(unquantized.map_unquantized_backend(name))
        except ValueError:
            return False

    return [name for name in backends if name in passed_over or has_kernel(name)]
