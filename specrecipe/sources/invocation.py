"""What every importable form comes down to: the words after `vllm serve`, and their surroundings."""

import re
from dataclasses import dataclass, field
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.source import Location, MappingNode, Route, Scalar
from specrecipe.sources.manifests.workload import LiveWorkload

Variables = dict[str, Scalar]
SECRET_VARIABLES = {"HF_TOKEN": "hub_token", "HUGGING_FACE_HUB_TOKEN": "hub_token", "VLLM_API_KEY": "api_key"}

_UNRESOLVED = re.compile("\0([^\0]*)\0")


def unresolved(expression: str) -> str:
    """Stands in a word for a value that only running something could give. No real word can hold a NUL."""
    return f"\0{expression}\0"


def is_unresolved(text: str) -> bool:
    return bool(_UNRESOLVED.search(text))


def refuse_unresolved(*texts: str) -> None:
    if expressions := dict.fromkeys(expression for text in texts for expression in _UNRESOLVED.findall(text)):
        remedy = "Write the value in its place, or add a line such as NAME=value above. Nothing is run to find it."
        raise SpecrecipeError(
            f"The text does not say what this stands for: {', '.join(list(expressions)[:20])}.", remedy
        )


@dataclass
class Invocation:
    words: list[Scalar] = field(default_factory=list)
    env: Variables = field(default_factory=dict)
    config: MappingNode | None = None  # a vLLM config file, in the place of words
    image: Scalar | None = None
    name: str | None = None
    gpu: str | None = None
    workload: LiveWorkload | None = None
    kubernetes: dict[str, Any] = field(default_factory=dict)
    secret_keys: dict[str, dict[str, str]] = field(default_factory=dict)  # for each unresolved word that a Secret fills
    places: dict[Route, Location] = field(default_factory=dict)  # of recipe keys that come from elsewhere than words
    plain_secrets: list[str] = field(default_factory=list)  # the server's own keys, wherever else they stand
    notes: list[str] = field(default_factory=list)
