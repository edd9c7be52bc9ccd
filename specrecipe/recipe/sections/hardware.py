from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from specrecipe.recipe.gpus import GPU_NAMES
from specrecipe.recipe.values import Count, Invalid, Section, shown, suggestion, text

_SPELLINGS = list(dict.fromkeys([*GPU_NAMES, *map(str.lower, GPU_NAMES)]))


def gpu_name(value: object) -> str:
    spelling = text(value).lower().replace("amd", "").replace("instinct", "").replace("-", "").strip(" _")
    for name in GPU_NAMES:
        if name.lower() == spelling:
            return name
    raise Invalid(f"cannot be {shown(value)}", suggestion(spelling, GPU_NAMES))


class Hardware(Section):
    gpu: Annotated[str, BeforeValidator(gpu_name), WithJsonSchema({"enum": _SPELLINGS})] = Field(
        description="The GPU model: `MI300X`, `MI325X`, `MI350X` or `MI355X`. Use `cpu` to try things out without a "
        "GPU."
    )
    tensor_parallel: Count = Field(1, description="The number of GPUs that each layer is split across.")
    pipeline_parallel: Count = Field(1, description="The number of pipeline stages that the layers are divided into.")
    data_parallel: Count = Field(
        1,
        description="The number of engines behind one server. Prefer `kubernetes.replicas`, unless the engines share "
        "experts.",
    )
    nodes: Count = Field(
        1,
        description="The number of machines that one server spans. Above 1, render writes a LeaderWorkerSet instead "
        "of a Deployment, and each pod takes an equal share of the GPUs.",
    )

    @property
    def world_size(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel
