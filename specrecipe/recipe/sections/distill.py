from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from specrecipe.recipe.sections.smoke import workload_name
from specrecipe.recipe.values import Count, CountOrZero, Invalid, Positive, Rate, Section, any_case


def _leaves_both_parts(share: float) -> float:
    if share in (0, 1):
        raise Invalid("must leave prompts both to train on and to judge by", "Write a fraction such as 0.2.")
    return share


Objective = Annotated[
    Literal["branch-parallel", "sequential", "offline"], any_case("branch-parallel", "sequential", "offline")
]


class Distill(Section):
    workload: Annotated[str, BeforeValidator(workload_name)] | None = Field(
        None, description="math, code, chat, or a file of prompts like the real traffic. Default: smoke.workload."
    )
    max_prompts: Count | None = Field(None, description="Use a sample of this many prompts. Default: all.")
    max_tokens: Count | None = Field(None, description="The longest response. Default: smoke.max_tokens.")
    held_out: Annotated[Rate, AfterValidator(_leaves_both_parts)] = Field(
        0.2, description="The share of the prompts that is never trained on, and judges the result."
    )
    objective: Objective = Field("branch-parallel", description="What the drafter is corrected on.")
    anchors: Count = Field(32, description="Proposals drafted from a response each time it is trained on.")
    epochs: Count = Field(3, description="Passes over the training responses.")
    batch_size: Count = Field(4, description="Responses in each optimiser step.")
    learning_rate: Positive = Field(2e-5, description="Adam's peak rate, reached after a tenth of the steps.")
    seed: CountOrZero = Field(0, description="Decides sampled responses, their order and the anchors.")
