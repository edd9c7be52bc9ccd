"""What init is asked for."""

from pathlib import Path
from typing import NamedTuple

from specrecipe.facts.vllm_recipes import Setup, setups_of
from specrecipe.recipe.gpus import CPU


class Request(NamedTuple):
    model: str
    gpu: str
    version: str
    path: Path  # where the recipe is to live
    method: str | None = None
    drafter: str | None = None

    @property
    def on_cpu(self) -> bool:
        return self.gpu == CPU

    @property
    def setup(self) -> Setup | None:
        """How vLLM's recipes serve the model on this GPU."""
        return setups_of(self.model).get(self.gpu)
