"""The recipe, after its bases and site file are merged."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from specrecipe.recipe.sections.distill import Distill
from specrecipe.recipe.sections.hardware import Hardware
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.sections.smoke import Smoke
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.recipe.sections.target import Target
from specrecipe.recipe.sections.tune import Tune
from specrecipe.recipe.sections.vllm import Vllm
from specrecipe.recipe.values import Flag, Invalid, Section, Text, matching, shown

FORMAT_VERSION = 1


def format_version(value: object) -> int:
    if str(value) not in ("1", "1.0"):
        remedy = "Write 'recipe: 1', or upgrade specrecipe if the file comes from a later release."
        raise Invalid(f"is the format version, and {shown(value)} is not one that this release reads", remedy)
    return FORMAT_VERSION


Name = Annotated[
    str,
    matching(
        r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?",
        "at most 63 lower-case letters, digits and hyphens, starting with a letter",
        "Set 'name:' to one that Kubernetes takes for a Service, such as gemma4-mtp.",
    ),
]


class Recipe(Section):
    recipe: Annotated[Literal[1], BeforeValidator(format_version)] = Field(description="The format version.")
    name: Name = Field(description="Names the objects and the output folder. Default: the file's stem.")
    extends: Text | None = Field(None, description="A file to build on, or catalogue:NAME for a shipped recipe.")
    base: Flag = Field(False, description="True for a file that may be incomplete, and is not rendered.")
    target: Target = Field(description="The model to serve.")
    speculation: Speculation = Field(description="How tokens are drafted.")
    hardware: Hardware = Field(description="The GPUs, and how the model is laid out on them.")
    vllm: Vllm = Field(description="The release, its flags and its environment.")
    kubernetes: Kubernetes = Field(default_factory=Kubernetes, description="What the manifests need to know.")
    smoke: Smoke = Field(default_factory=Smoke, description="The smoke test's load, and what it must show.")
    tune: Tune = Field(default_factory=Tune, description="What `specrecipe tune` searches.")
    distill: Distill = Field(default_factory=Distill, description="How `specrecipe distill` trains.")
