"""The files of vLLM's `recipes/` folder, and what each offers on an AMD GPU.

The meaning of their keys is in SCHEMA.md of vllm-project/recipes, whose site builds commands from them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from specrecipe.recipe.gpus import GPUS, GPUS_PER_NODE, Gpu

Data = dict[str, Any]

SPECULATION = "spec_decoding"
SINGLE_NODE_TP = "single_node_tp"
# In the order of preference. Prefill and decode pools are several servers, so they are not among them.
STRATEGIES = (
    SINGLE_NODE_TP,
    "single_node_tep",
    "single_node_dep",
    "single_node_dpa_tp",
    "multi_node_tp",
    "multi_node_tep",
    "multi_node_tp_pp",
    "multi_node_dep",
)
_NVIDIA_PRECISIONS = ("nvfp4", "fp4")


def for_gpu(choices: Any, gpu: Gpu, otherwise: Any = None) -> Any:
    """The most specific entry of a mapping by hardware."""
    if not isinstance(choices, dict):
        return otherwise if choices is None else choices
    return next((choices[key] for key in (*_names(gpu), "amd", "default") if key in choices), otherwise)


def _names(gpu: Gpu) -> tuple[str, str]:
    return gpu.name.lower(), f"arch:{gpu.architecture}"


def part(data: Data, *keys: str) -> Data:
    for key in keys:
        data = data.get(key) or {}
    return data


def read_pages(folder: Path) -> list[Data]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [yaml.load(path.read_bytes(), loader) for path in sorted(folder.glob("models/*/*.yaml"))]


def checkpoint_of(page: Data, variant: Data) -> str:
    return variant.get("model_id") or page["model"]["model_id"]


class Placement(NamedTuple):
    """One variant of a page, on one GPU."""

    page: Data
    variant_name: str
    gpu: Gpu

    @property
    def variant(self) -> Data:
        return self.page["variants"][self.variant_name]

    @property
    def checkpoint(self) -> str:
        return checkpoint_of(self.page, self.variant)

    @property
    def is_verified(self) -> bool:
        """The mark is the page's, so it does not say which variant or method was run."""
        return for_gpu(part(self.page, "meta", "hardware"), self.gpu) == "verified"

    @property
    def is_offered(self) -> bool:
        """A page is taken to work on any GPU that it does not rule out."""
        allowed = self.variant.get("supported_hardware")
        implied = {"brand": "NVIDIA"} if self.variant["precision"] in _NVIDIA_PRECISIONS else {}
        needs = self.variant.get("precision_hardware", implied)
        return (
            for_gpu(part(self.page, "meta", "hardware"), self.gpu) != "unsupported"
            and (not allowed or any(name in allowed for name in _names(self.gpu)))
            and needs.get("brand", "AMD") == "AMD"
        )

    @property
    def gpus_needed(self) -> int:
        own = part(self.variant, "hardware_overrides", self.gpu.name.lower())
        return -(-(own.get("vram_minimum_gb") or self.variant["vram_minimum_gb"]) // (self.gpu.memory_bytes >> 30))

    def nodes_for(self, strategy: str) -> int:
        floors = self.page.get("strategy_min_gpus") or {}
        own = floors.get(self.gpu.name.lower(), 0) if isinstance(floors, dict) else 0
        least = [floor.get(strategy, 0) if isinstance(floor, dict) else floor for floor in (floors, own)]
        nodes = -(-max(self.gpus_needed, *least) // GPUS_PER_NODE)
        if strategy.startswith("single_node"):
            return nodes
        # Heads divide over a power of two, and layers over any number of stages.
        return max(2, nodes if strategy.endswith("_pp") else 1 << (nodes - 1).bit_length())

    def strategies(self) -> list[str]:
        """Those with room for the weights, the page's default first."""

        def is_usable(strategy: str) -> bool:
            listed = "supported" if strategy in self.page["compatible_strategies"] else "unsupported"
            has_room = strategy.startswith("multi_node") or self.nodes_for(strategy) == 1
            return has_room and for_gpu(part(self.page, "strategy_hardware", strategy), self.gpu, listed) == "supported"

        default = self.page.get("default_strategy")
        return sorted(filter(is_usable, STRATEGIES), key=lambda strategy: strategy != default)

    def modes(self, feature_name: str, strategy: str) -> dict[str, Data]:
        """The ways to turn a feature on, the default first. A plain switch has one, named after the feature."""
        feature = part(self.page, "features", feature_name)
        if not feature or not self._allows(feature, strategy):
            return {}
        default = part(self.variant, "default_modes").get(feature_name) or feature.get("default_mode")
        modes = sorted((feature.get("modes") or {feature_name: feature}).items(), key=lambda item: item[0] != default)
        return {
            name: mode | for_gpu(mode.get("hardware_overrides"), self.gpu, {})
            for name, mode in modes
            if self._allows(mode, strategy)
        }

    def _allows(self, feature: Data, strategy: str) -> bool:
        return (
            for_gpu(feature.get("hardware"), self.gpu) != "unsupported"
            and strategy in (feature.get("strategies") or [strategy])
            and self.variant_name in (feature.get("variants") or [self.variant_name])
        )

    def default_features(self) -> list[str]:
        off = [*self.page.get("opt_in_features", ()), *for_gpu(self.page.get("hardware_opt_in_features"), self.gpu, ())]
        return [name for name in part(self.page, "features") if name not in (*off, SPECULATION)]

    def presets(self, strategy: str) -> dict[str, Data]:
        return {
            name: preset
            for name, preset in part(self.page, "presets").items()
            if preset["hardware"] == self.gpu.name.lower()
            and preset.get("strategy", strategy) == strategy
            and self.variant_name in (preset.get("variants") or [self.variant_name])
        }


def placements(page: Data) -> Iterator[Placement]:
    every = (Placement(page, variant, gpu) for variant in page["variants"] for gpu in GPUS.values())
    return (placement for placement in every if placement.is_offered)
