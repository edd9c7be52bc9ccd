"""What init is asked for."""

from pathlib import Path
from typing import NamedTuple

from specrecipe.facts.releases import version_number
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
        """How vLLM's recipes serve the model on this GPU, with this release."""
        return None if self.later_release else setups_of(self.model).get(self.gpu)

    @property
    def later_release(self) -> str | None:
        """The release that vLLM's recipes ask for, where this one is older."""
        setup = setups_of(self.model).get(self.gpu)
        first = setup.first_release if setup else None
        return first if first and version_number(self.version) < version_number(first) else None
