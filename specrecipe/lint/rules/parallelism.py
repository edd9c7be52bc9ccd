"""Whether the target and the drafter can be laid out over these GPUs."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    DSPARK,
    MTP,
    NONE,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.rules.drafter import drafter_class_name
from specrecipe.lint.subject import Subject
from specrecipe.recipe.gpus import GPUS_PER_NODE

TENSOR = ("hardware", "tensor_parallel")
PIPELINE = ("hardware", "pipeline_parallel")
NODES = ("hardware", "nodes")
DRAFT_TP = "draft_tensor_parallel_size"
DRAFT_DCP = "draft_decode_context_parallel_size"
DCP, PCP = "decode-context-parallel-size", "prefill-context-parallel-size"
VERIFY = "verify_with_parallel_config in vllm/config/model.py"


@rule(
    "head-split",
    "error",
    "The attention heads cannot be split evenly across the GPUs.",
    source=f"{VERIFY}, and each model's attention",
)
def head_split(subject: Subject) -> Iterator[Fault]:
    """The number of query heads must be a multiple of the tensor-parallel size. The number of KV heads must be a
    multiple or a divisor of it. The same applies to the drafter. vLLM checks the query heads early, but the KV heads
    only when it builds the model.
    """
    size = subject.hardware.tensor_parallel
    if size == 1:
        return
    checkpoints = [subject.target]
    if not (subject.method.may_stay_on_one_gpu and subject.option_integer(DRAFT_TP) == 1):
        checkpoints.append(subject.drafter)
    known = [checkpoint for checkpoint in checkpoints if checkpoint]
    for checkpoint in known:
        if heads := _indivisible_heads(checkpoint, size):
            fitting = [str(n) for n in range(1, 17) if not any(_indivisible_heads(one, n) for one in known)]
            message = f"The {heads} of {checkpoint.model} cannot be split evenly across {size} GPUs."
            yield Fault(TENSOR, message, f"Set tensor_parallel to one of {', '.join(fitting)}.")


def _indivisible_heads(checkpoint: Checkpoint, size: int) -> str | None:
    divided = {
        "attention heads": checkpoint.attention_heads,
        "linear-attention key heads": checkpoint.linear_key_heads,
        "linear-attention value heads": checkpoint.linear_value_heads,
    }
    for kind, heads in divided.items():
        if heads and heads % size:
            return f"{heads} {kind}"
    for heads in () if checkpoint.uses_mla else (checkpoint.kv_heads, checkpoint.global_kv_heads):
        if heads and heads % size and size % heads:
            return f"{heads} KV heads"
    return None


@rule(
    "draft-parallelism",
    "error",
    "The drafter's parallel size must be 1 or the same as the target's.",
    source="vllm/config/speculative.py",
)
def draft_parallelism(subject: Subject) -> Iterator[Fault]:
    """A drafter runs on one of the target's GPUs or on all of them, for tensor and context parallelism alike."""
    if not subject.method.loads_weights or not subject.options:
        return
    for option, size in ((DRAFT_TP, subject.hardware.tensor_parallel), (DRAFT_DCP, subject.args.count(DCP) or 1)):
        if (asked := subject.option_integer(option) or 1) > 1 and asked != size:
            message = f"{option} is {asked}, and the target's size is {size}."
            yield Fault(subject.option_route(option), message, "Remove it, so that the drafter follows the target.")


@rule(
    "pipeline-unsupported",
    "error",
    "The target or the drafter cannot be split into pipeline stages.",
    source=f"{VERIFY}; vllm/v1/worker/gpu/spec_decode/eagle/eagle3_utils.py",
    by_release=True,
)
def pipeline_unsupported(subject: Subject) -> Iterator[Fault]:
    """Only some targets can pass the hidden states that a drafter reads between pipeline stages, and vLLM checks this
    only after loading. Before 0.30, vLLM also splits the drafter into stages, which few drafters support.
    """
    if subject.hardware.pipeline_parallel == 1:
        return
    model, remedy = subject.target_class, "Use tensor_parallel in place of pipeline_parallel."
    if model and not model.pipeline_parallel:
        yield Fault(PIPELINE, f"{model.name} has no pipeline parallelism in {subject.vllm}.", remedy)
    elif not subject.has(Feature.DRAFTER_ON_ONE_STAGE):
        drafter = subject.release.architectures.get(_drafter_class(subject) or "")
        if drafter and not drafter.pipeline_parallel:
            message = f"{subject.vllm} splits the drafter into stages too, which {drafter.name} does not support."
            yield Fault(PIPELINE, message, "Use vLLM 0.30.0 or later, or tensor_parallel.")
    elif subject.method.reads_inner_layers and model and model.aux_states_over_pipeline is False:
        yield Fault(
            PIPELINE,
            f"{model.name} cannot pass the hidden states that {subject.method} needs between pipeline stages.",
            remedy,
        )


def _drafter_class(subject: Subject) -> str | None:
    checkpoint = subject.drafting_checkpoint
    if subject.method is MTP and checkpoint and (head := subject.release.mtp_head(checkpoint)):
        return head.architecture
    return drafter_class_name(subject)


@rule(
    "context-parallelism",
    "error",
    "Context parallelism does not suit the layout, the heads or the method.",
    source=f"{VERIFY}; vllm/config/parallel.py; vllm/v1/worker/gpu/pcp_manager.py",
    by_release=True,
)
def context_parallelism(subject: Subject) -> Iterator[Fault]:
    """Tensor parallelism copies a KV head to several GPUs when there are more GPUs than KV heads. Decode context
    parallelism splits the context among those copies, so a model without MLA needs more GPUs than KV heads. Prefill
    context parallelism works only with DSpark and one-layer MTP.
    """
    args, head = subject.args, subject.drafting_checkpoint
    decode, prefill = args.count(DCP) or 1, args.count(PCP) or 1
    if prefill > 1:
        is_multi_module = subject.method is MTP and head and min(head.mtp_layers or 1, subject.length) > 1
        if subject.method not in (NONE, MTP, DSPARK) or is_multi_module:
            message = "Prefill context parallelism works only with dspark and one-layer mtp."
            yield Fault(subject.flag_route(PCP), message, "Remove the flag, or change the method.")
    elif decode > 1:
        if reason := _why_not_decode(decode, subject):
            yield Fault(
                subject.flag_route(DCP),
                f"A decode context-parallel size of {decode} {reason}.",
                "Lower it, or remove the flag.",
            )
        if subject.method.in_blocks and subject.option_integer(DRAFT_DCP) == decode and head and head.sliding_layers:
            message = "The drafter's sliding-window layers cannot run with decode context parallelism."
            yield Fault(subject.option_route(DRAFT_DCP), message, "Set it to 1.")


def _why_not_decode(decode: int, subject: Subject) -> str | None:
    tensor, target = subject.hardware.tensor_parallel, subject.target
    if tensor % decode:
        return f"does not divide tensor_parallel, {tensor}"
    if not (target and target.full_layers and target.kv_heads and target.attention_heads) or target.uses_mla:
        return None
    if decode > tensor // target.kv_heads:
        return f"needs {decode * target.kv_heads} GPUs for the target's {target.kv_heads} KV heads, not {tensor}"
    queries = target.attention_heads // target.kv_heads
    return f"does not divide the {queries} query heads of each KV head" if queries % decode else None


@rule(
    "gpu-count",
    "error",
    "The GPUs that vLLM needs do not match those that the pods get.",
    source="vllm/engine/arg_utils.py",
)
def gpu_count(subject: Subject) -> Iterator[Fault]:
    """A server uses tensor x pipeline x data parallel GPUs. They must divide evenly among its nodes, with at most 8 on
    each node. On ROCm, vLLM does not check early that it has enough GPUs.
    """
    hardware, args = subject.hardware, subject.args
    total, nodes = hardware.world_size, hardware.nodes
    if total % nodes:
        message = f"{total} GPUs cannot be split evenly across {nodes} nodes."
        yield Fault(NODES, message, "Make tensor_parallel x pipeline_parallel x data_parallel a multiple of nodes.")
    elif subject.gpu and total > nodes * GPUS_PER_NODE:
        message = f"The layout needs {total // nodes} GPUs on one node, and a node has {GPUS_PER_NODE}."
        yield Fault(TENSOR, message, f"Set hardware.nodes to {-(-total // GPUS_PER_NODE)}, or use fewer GPUs.")
    elif nodes % hardware.data_parallel and hardware.data_parallel % nodes:
        message = f"{hardware.data_parallel} data-parallel engines cannot be split evenly across {nodes} nodes."
        yield Fault(NODES, message, "Make one of data_parallel and nodes a multiple of the other.")
    for flag in ("distributed-executor-backend", "data-parallel-backend") if nodes > 1 else ():
        if args.text(flag) == "ray":
            yield Fault(subject.flag_route(flag), "vLLM refuses ray together with hardware.nodes.", "Remove the flag.")
    if subject.gpu and (prefill := args.count(PCP) or 1) > 1:
        message = f"Prefill context parallelism needs {total * prefill} GPUs, and the pods ask for {total}."
        yield Fault(subject.flag_route(PCP), message, "Remove the flag.")
