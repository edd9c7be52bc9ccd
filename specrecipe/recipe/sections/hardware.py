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
        description="The GPU model, or cpu for trying things out."
    )
    tensor_parallel: Count = Field(1, description="GPUs that share each layer.")
    pipeline_parallel: Count = Field(1, description="Stages that the layers are split into.")
    data_parallel: Count = Field(1, description="Engines behind one server.")
    nodes: Count = Field(1, description="Machines that one server spans.")

    @property
    def world_size(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel
