from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from specrecipe.recipe.gpus import GPUS_PER_NODE
from specrecipe.recipe.sections.kubernetes_values import ObjectName, at_most
from specrecipe.recipe.sections.smoke import workload_name
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.sections.vllm import Image
from specrecipe.recipe.values import Count, CountOrZero, Invalid, Positive, Rate, Section, any_case


def _leaves_both_parts(share: float) -> float:
    if share in (0, 1):
        raise Invalid(
            "must leave some prompts for training and some for measuring the result", "Write a fraction such as 0.2."
        )
    return share


_Objectives = Literal["specopd", "branch-parallel", "sequential", "offline"]
_Heads = Literal["dflash", "dspark", "eagle3"]
HEAD_METHODS = get_args(_Heads)
Objective = Annotated[_Objectives, any_case(*get_args(_Objectives))]
_Workload = Annotated[str, BeforeValidator(workload_name)]


class NewDrafter(Section):
    method: Annotated[_Heads, any_case(*HEAD_METHODS), BeforeValidator(method_name)] = Field(
        description="The kind of drafter to create: `dflash`, `dspark` or `eagle3`."
    )
    proposal_length: Count | None = Field(
        None,
        description="The proposal length to train for. Default: `speculation.proposal_length`, or 3 if speculation is "
        "off.",
    )
    layers: Count = Field(1, description="The number of decoder layers in the drafter.")
    intermediate_size: Count | None = Field(
        None, description="The width of each layer's MLP. Default: three times the target's hidden size."
    )
    vocabulary: Count = Field(
        32000,
        description="The size of the drafter's vocabulary. It proposes only the tokens that are most common in the "
        "responses.",
    )


class DistillJob(Section):
    image: Image | None = Field(
        None,
        description="An image that you build, with PyTorch's ROCm build and `specrecipe[distill]`. `--as job` "
        "requires it.",
    )
    claim: ObjectName | None = Field(
        None,
        description="A PersistentVolumeClaim for the responses, the checkpoints and the trained drafter. The pod "
        "mounts it at `/distill`. `--as job` requires it.",
    )
    gpus: Annotated[Count, at_most(GPUS_PER_NODE)] | None = Field(
        None,
        description="The number of GPUs to train on, all in one node. Each holds a whole copy of the target and the "
        "drafter. Default: as many as one server pod has.",
    )


class Distill(Section):
    workload: _Workload | None = Field(
        None,
        description="The prompts to train on: `math`, `code`, `chat`, or a file of prompts like your real traffic. "
        "Give a few hundred or more. Default: `smoke.workload`.",
    )
    max_prompts: Count | None = Field(
        None, description="Use only this many prompts of the workload. Default: all of them."
    )
    max_tokens: Count | None = Field(None, description="The longest response, in tokens. Default: `smoke.max_tokens`.")
    held_out: Annotated[Rate, AfterValidator(_leaves_both_parts)] = Field(
        0.2,
        description="The fraction of the prompts that is kept out of training and used to measure the result. At "
        "least five prompts are held out.",
    )
    general_workload: _Workload | None = Field(
        None,
        description="Other prompts, used to measure how much acceptance the drafter loses outside your traffic. "
        "Default: a mix of `math`, `code` and `chat`.",
    )
    general_prompts: CountOrZero = Field(
        48, description="The number of prompts to take from `general_workload`. 0 skips that measurement."
    )
    new_drafter: NewDrafter | None = Field(
        None,
        description="Train a new drafter from scratch, instead of adapting the one in `speculation`. That needs far "
        "more prompts.",
    )
    objective: Objective = Field(
        "branch-parallel",
        description="What the drafter learns from: proposals that it samples (`specopd`), its greedy proposals "
        "(`branch-parallel` and `sequential`), or the target's answers (`offline`, the cheapest). The default shown "
        "is for a standalone (`draft_model`) drafter. It is `specopd` for adapting DFlash, DSpark or EAGLE-3, and "
        "`offline` for a new drafter.",
    )
    anchors: Count = Field(
        32,
        description="The number of positions in a response from which a proposal is drafted, each time that response "
        "is trained on. The default shown is for a standalone (`draft_model`) drafter, and is 128 for any other.",
    )
    epochs: Count = Field(
        3, description="The number of passes over the training responses. For a new drafter, the default is 6."
    )
    batch_size: Count = Field(
        4,
        description="The number of responses in each optimiser step. With several GPUs, make it a multiple of their "
        "number.",
    )
    learning_rate: Positive = Field(
        2e-5,
        description="The peak learning rate of the Adam optimiser. For a new drafter, the default is 5e-4. Lower it "
        "first if training makes the drafter worse.",
    )
    seed: CountOrZero = Field(
        0, description="The random seed for sampled responses, the training order and the anchors."
    )
    job: DistillJob = Field(
        default_factory=DistillJob,
        description="Settings for the Kubernetes Job that `specrecipe distill --as job` prints.",
    )
