"""The settings of a recipe that bear on memory, with vLLM's defaults filled in."""

from collections.abc import Mapping
from typing import NamedTuple

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.gpus import GPUS, GPUS_PER_NODE
from specrecipe.facts.releases import Release, release_for
from specrecipe.recipe.model import Recipe
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.values import as_boolean, number, whole_number

_CPU_TOKEN_BUDGET = 2048
_ROPE_THAT_LIMITS_A_DRAFTER = ("yarn", "dynamic", "longrope")
# These move weights off the GPU or reshape the model, in ways that have no formula here.
_UNMODELLED_FLAGS = (
    "cpu-offload-gb",
    "offload-group-size",
    "hf-overrides",
    "hf-config-path",
    "num-gpu-blocks-override",
    "disable-sliding-window",
)


class Layout(NamedTuple):
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    data_parallel: int = 1

    @property
    def gpus(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel

    @property
    def nodes(self) -> int:
        return -(-self.gpus // GPUS_PER_NODE)

    def hardware_keys(self) -> dict[str, int]:
        """The keys of `hardware` that give this layout."""
        sizes = self._asdict() | {"nodes": self.nodes}
        return {key: size for key, size in sizes.items() if size > 1 or key == "tensor_parallel"}

    def __str__(self) -> str:
        return ", ".join(f"{key}: {size}" for key, size in self.hardware_keys().items())


class Serving(NamedTuple):
    target: Checkpoint
    drafter: Checkpoint | None
    has_drafter: bool  # whether the recipe names one, known or not
    method: str
    proposal_length: int
    layout: Layout
    gpu_bytes: int | None  # None on a CPU
    utilization: float
    cache_budget: int | None  # --kv-cache-memory-bytes
    context: int | None  # None where vLLM shortens it to fit, or the model's is unknown
    in_flight_tokens: int
    prefill_shards: int
    decode_shards: int
    activation_bits: int
    online_bits: int | None  # where vLLM quantizes the weights as it loads them
    cache_bits: int
    drafter_cache_bits: int
    state_bits: int
    conv_bits: int
    resting_states: int  # linear-attention states of a request, without speculation
    replays_states: bool
    unmodelled: tuple[str, ...]


class _Flags:
    """Arguments by their full names. A value that vLLM would refuse is for other rules, and reads as unset."""

    def __init__(self, args: Mapping[str, ArgumentValue], release: Release) -> None:
        self.values: dict[str, ArgumentValue] = {}
        for key, value in args.items():
            name = key.partition(".")[0]
            flag = release.flag(f"--{name}") or release.flag(f"-{name}")
            if flag and flag.is_boolean and (on := as_boolean(value)) is not None:
                value = on != (f"--{name}" in flag.negations)
            self.values[flag.name if flag else name] = value

    def text(self, name: str) -> str | None:
        value = self.values.get(name)
        return value.lower() if isinstance(value, str) and value not in ("auto", "None") else None

    def count(self, name: str) -> int | None:
        try:
            return whole_number(self.values[name]) if name in self.values else None
        except ValueError:
            return None

    def fraction(self, name: str) -> float | None:
        try:
            value = number(self.values[name]) if name in self.values else None
        except ValueError:
            return None
        return value if value and 0 < value <= 1 else None


def serving_of(recipe: Recipe, target: Checkpoint, drafter: Checkpoint | None) -> Serving:
    release = release_for(recipe.vllm.version)
    flags = _Flags(recipe.vllm.args, release)
    hardware, speculation = recipe.hardware, recipe.speculation
    gpu = GPUS.get(hardware.gpu)
    activation_bits = 32 if flags.text("dtype") in ("float", "float32") else 16
    cache_bits = _bits_of(flags.text("kv-cache-dtype")) or target.kv_cache_bits or activation_bits
    conv_bits = _bits_of(flags.text("mamba-cache-dtype")) or activation_bits
    budget = flags.count("max-num-batched-tokens") or (release.default_batched_tokens if gpu else _CPU_TOKEN_BUDGET)
    # Older releases were not checked for these two, so they get the smaller need.
    current = release.number >= (0, 35, 0)
    overlaps_steps = current and gpu is not None and flags.values.get("async-scheduling") is not False
    caches_states = current and flags.values.get("enable-prefix-caching") is not False
    return Serving(
        target=target,
        drafter=drafter,
        has_drafter=speculation.drafter is not None,
        method=release.methods.get(speculation.method, speculation.method),
        proposal_length=speculation.proposal_length if speculation.enabled else 0,
        layout=Layout(hardware.tensor_parallel, hardware.pipeline_parallel, hardware.data_parallel),
        gpu_bytes=gpu.memory_bytes if gpu else None,
        utilization=flags.fraction("gpu-memory-utilization") or (1.0 if release.number >= (0, 34, 0) else 0.92),
        cache_budget=flags.count("kv-cache-memory-bytes"),
        context=_context(recipe, target, drafter),
        in_flight_tokens=budget * (2 if overlaps_steps else 1),
        prefill_shards=flags.count("prefill-context-parallel-size") or 1,
        decode_shards=flags.count("decode-context-parallel-size") or 1,
        activation_bits=activation_bits,
        online_bits=_online_bits(flags),
        cache_bits=cache_bits,
        drafter_cache_bits=_bits_of(str(speculation.options.get("kv_cache_dtype", "auto"))) or cache_bits,
        state_bits=_bits_of(flags.text("mamba-ssm-cache-dtype") or target.linear_state_dtype) or conv_bits,
        conv_bits=conv_bits,
        resting_states=2 if caches_states else 1,
        replays_states=flags.values.get("use-replayssm") is True,
        unmodelled=tuple(name for name in _UNMODELLED_FLAGS if flags.values.get(name) not in (None, False, "0")),
    )


def _context(recipe: Recipe, target: Checkpoint, drafter: Checkpoint | None) -> int | None:
    context = recipe.target.max_model_len
    if context == "auto":
        return None
    if context is None:
        short_by_default = target.rope_type == "longrope"
        context = target.rope_original_positions if short_by_default else target.context_length
    limit = _drafter_limit(drafter, recipe.speculation.method) if drafter else None
    return min(context, limit) if context and limit else context


def _drafter_limit(drafter: Checkpoint, method: str) -> int | None:
    """vLLM shortens the whole server's context to that of such a drafter."""
    if drafter.rope_type == "yarn" and drafter.rope_original_positions and drafter.rope_factor:
        return int(drafter.rope_original_positions * drafter.rope_factor)
    limits = method == "draft_model" or drafter.rope_type in _ROPE_THAT_LIMITS_A_DRAFTER
    return drafter.context_length if limits else None


def _online_bits(flags: _Flags) -> int | None:
    scheme = flags.text("quantization")
    if scheme is None:
        return 4 if "quantization-config" in flags.values else None
    return 8 if "8" in scheme and "4" not in scheme else 4


def _bits_of(dtype: str | None) -> int | None:
    if dtype is None or dtype == "auto":
        return None
    if dtype in ("float32", "float16", "bfloat16"):
        return int(dtype[-2:])
    if dtype.startswith(("fp8", "int8")):
        return 8
    return 4 if "fp4" in dtype or "int4" in dtype else 2
