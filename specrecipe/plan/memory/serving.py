"""The settings of a recipe that bear on memory, with vLLM's defaults filled in."""

from typing import NamedTuple

from specrecipe.base.methods import Method
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.facts.flags import Arguments
from specrecipe.facts.json_values import number
from specrecipe.plan import Plan
from specrecipe.plan.context import TOKENS
from specrecipe.plan.full_graphs import against_full_graphs
from specrecipe.recipe.gpus import GPUS_PER_NODE

_CPU_TOKEN_BUDGET = 2048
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
    has_drafter: bool  # whether vLLM loads a separate drafter, even if nothing is known about it
    method: Method
    proposal_length: int
    layout: Layout
    gpu_bytes: int | None  # None on a CPU
    utilization: float
    cache_budget: int | None  # --kv-cache-memory-bytes
    context: int | None  # None if vLLM shortens it to fit, or if the model's context is unknown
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
    blocks_at_start: int  # cache blocks that graph capture needs, for a linear-attention model
    unmodelled: tuple[str, ...]


def serving_of(plan: Plan) -> Serving | None:
    """None where nothing is known of the target. Flags that reshape it are listed as `unmodelled`."""
    target = plan.target.facts or plan.target.stored_facts
    if target is None:
        return None
    args, runtime, hardware, speculator, gpu = plan.args, plan.runtime, plan.hardware, plan.speculator, plan.gpu
    activation_bits = 32 if _chosen(args, "dtype") in ("float", "float32") else 16
    cache_bits = _bits_of(_chosen(args, "kv-cache-dtype")) or target.kv_cache_bits or activation_bits
    conv_bits = _bits_of(_chosen(args, "mamba-cache-dtype")) or activation_bits
    usual_tokens = runtime.release.default_batched_tokens if gpu else _CPU_TOKEN_BUDGET
    tokens = plan.budget.tokens if plan.budget else args.count(TOKENS) or usual_tokens
    overlaps_steps = gpu and runtime.has(Feature.OVERLAPS_STEPS) and args.switch("async-scheduling") is not False
    caches_states = runtime.has(Feature.CACHES_LINEAR_STATES) and args.switch("enable-prefix-caching") is not False
    return Serving(
        target=target,
        drafter=speculator.drafter.facts if speculator.drafter else None,
        has_drafter=speculator.drafter is not None,
        method=speculator.method,
        proposal_length=speculator.length,
        layout=Layout(hardware.tensor_parallel, hardware.pipeline_parallel, hardware.data_parallel),
        gpu_bytes=gpu.memory_bytes if gpu else None,
        utilization=_utilization(args) or (1.0 if runtime.has(Feature.MEASURES_MEMORY) else 0.92),
        cache_budget=args.count("kv-cache-memory-bytes"),
        context=plan.context.served,
        in_flight_tokens=tokens * (2 if overlaps_steps else 1),
        prefill_shards=args.count("prefill-context-parallel-size") or 1,
        decode_shards=args.count("decode-context-parallel-size") or 1,
        activation_bits=activation_bits,
        online_bits=_online_bits(args),
        cache_bits=cache_bits,
        drafter_cache_bits=_bits_of(str(speculator.options.get("kv_cache_dtype", "auto"))) or cache_bits,
        state_bits=_bits_of(_chosen(args, "mamba-ssm-cache-dtype") or target.linear_state_dtype) or conv_bits,
        conv_bits=conv_bits,
        resting_states=2 if caches_states else 1,
        replays_states=bool(args.switch("use-replayssm")),
        blocks_at_start=_blocks_at_start(plan) if target.linear_layers else 0,
        unmodelled=tuple(name for name in _UNMODELLED_FLAGS if args.switch(name) and args.text(name) != "0"),
    )


def _blocks_at_start(plan: Plan) -> int:
    may_lose_graphs = plan.speculator.schedule and not plan.runtime.has(Feature.SCHEDULE_KEEPS_GRAPHS)
    if not (plan.gpu and plan.budget) or may_lose_graphs or against_full_graphs(plan.args):
        return 0
    return plan.budget.sequences


def _chosen(args: Arguments, name: str) -> str | None:
    text = args.text(name)
    return text.lower() if text and text not in ("auto", "None") else None


def _utilization(args: Arguments) -> float | None:
    """A value that vLLM would refuse is ignored here, since other lint rules report it."""
    value = number(args.text("gpu-memory-utilization"))
    return value if value and 0 < value <= 1 else None


def _online_bits(args: Arguments) -> int | None:
    scheme = _chosen(args, "quantization")
    if scheme is None:
        return 4 if "quantization-config" in args else None
    return 8 if "8" in scheme and "4" not in scheme else 4


def _bits_of(dtype: str | None) -> int | None:
    if dtype is None or dtype == "auto":
        return None
    if dtype in ("float32", "float16", "bfloat16"):
        return int(dtype[-2:])
    if dtype.startswith(("fp8", "int8")):
        return 8
    return 4 if "fp4" in dtype or "int4" in dtype else 2
