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
        raise Invalid("must leave prompts both to train on and to judge by", "Write a fraction such as 0.2.")
    return share


_Objectives = Literal["specopd", "branch-parallel", "sequential", "offline"]
_Heads = Literal["dflash", "dspark", "eagle3"]
HEAD_METHODS = get_args(_Heads)
Objective = Annotated[_Objectives, any_case(*get_args(_Objectives))]
_Workload = Annotated[str, BeforeValidator(workload_name)]


class NewDrafter(Section):
    method: Annotated[_Heads, any_case(*HEAD_METHODS), BeforeValidator(method_name)] = Field(
        description="The kind of drafter to start."
    )
    proposal_length: Count | None = Field(
        None, description="The length to train for. Default: speculation.proposal_length, or else 3."
    )
    layers: Count = Field(1, description="Its decoder layers.")
    intermediate_size: Count | None = Field(
        None, description="The width of each layer's MLP. Default: three times the target's hidden size."
    )
    vocabulary: Count = Field(32000, description="It proposes only this many tokens, the commonest in the responses.")


class DistillJob(Section):
    image: Image | None = Field(None, description="Your image with PyTorch's ROCm build and specrecipe[distill].")
    claim: ObjectName | None = Field(
        None, description="A PersistentVolumeClaim for the responses, the checkpoints and the result."
    )
    gpus: Annotated[Count, at_most(GPUS_PER_NODE)] | None = Field(
        None, description="GPUs of one node, each with a whole copy of the target. Default: as many as a server's pod."
    )


class Distill(Section):
    workload: _Workload | None = Field(
        None, description="math, code, chat, or a file of prompts like the real traffic. Default: smoke.workload."
    )
    max_prompts: Count | None = Field(None, description="Use a sample of this many prompts. Default: all.")
    max_tokens: Count | None = Field(None, description="The longest response. Default: smoke.max_tokens.")
    held_out: Annotated[Rate, AfterValidator(_leaves_both_parts)] = Field(
        0.2, description="The share of the prompts that is never trained on, and judges the result."
    )
    general_workload: _Workload | None = Field(
        None, description="Other prompts, which show what adapting costs. Default: a mix of math, code and chat."
    )
    general_prompts: CountOrZero = Field(48, description="How many of those to use. 0 leaves that measurement out.")
    new_drafter: NewDrafter | None = Field(None, description="Start a new drafter, and leave the recipe's aside.")
    objective: Objective = Field(
        "branch-parallel", description="What the drafter is corrected on. The default depends on the drafter."
    )
    anchors: Count = Field(32, description="Proposals drafted from a response each time it is trained on.")
    epochs: Count = Field(3, description="Passes over the training responses.")
    batch_size: Count = Field(4, description="Responses in each optimiser step.")
    learning_rate: Positive = Field(2e-5, description="Adam's peak rate. The default depends on the drafter.")
    seed: CountOrZero = Field(0, description="Decides sampled responses, their order and the anchors.")
    job: DistillJob = Field(default_factory=DistillJob, description="What `distill --as job` needs to know.")
