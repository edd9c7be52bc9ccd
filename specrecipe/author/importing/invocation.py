"""What every importable form comes down to: the words after `vllm serve`, and their surroundings."""

import re
from dataclasses import dataclass, field
from typing import Any

_UNRESOLVED = re.compile("\0([^\0]*)\0")


def unresolved(expression: str) -> str:
    """Stands in a word for a value that only running something could give. No real word can hold a NUL."""
    return f"\0{expression}\0"


def unresolved_in(text: str) -> list[str]:
    return _UNRESOLVED.findall(text)


@dataclass
class Invocation:
    words: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    name: str | None = None
    gpu: str | None = None
    kubernetes: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
