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
        raise Invalid(f"is the format version, and this release cannot read version {shown(value)}", remedy)
    return FORMAT_VERSION


Name = Annotated[
    str,
    matching(
        r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?",
        "at most 63 lower-case letters, digits and hyphens, starting with a letter",
        "Set 'name:' to a valid Kubernetes Service name, such as gemma4-mtp.",
    ),
]


class Recipe(Section):
    recipe: Annotated[Literal[1], BeforeValidator(format_version)] = Field(
        description="The version of the recipe format. Write `1`; later releases of specrecipe keep reading it."
    )
    name: Name = Field(
        description="Names the Kubernetes objects and the output folder, and is never inherited. It has up to 63 "
        "lower-case letters, digits and hyphens, and starts with a letter. Default: the file name without its "
        "extension, in lower case, with hyphens for dots, underscores and spaces."
    )
    extends: Text | None = Field(
        None,
        description="A file to build on, or `catalogue:NAME` for a shipped recipe. A relative path starts from this "
        "file's folder. Mappings merge, lists replace, and null removes an inherited key.",
    )
    base: Flag = Field(
        False,
        description="Set it to true in a file that other recipes extend. Such a file may be incomplete, and is not "
        "rendered.",
    )
    target: Target = Field(description="The model to serve.")
    speculation: Speculation = Field(description="How draft tokens are proposed.")
    hardware: Hardware = Field(description="The GPUs, and how the model is split across them.")
    vllm: Vllm = Field(description="The vLLM release, its flags and its environment variables.")
    kubernetes: Kubernetes = Field(
        default_factory=Kubernetes,
        description="Settings for the Kubernetes manifests. Those that depend on the cluster belong in a site file.",
    )
    smoke: Smoke = Field(
        default_factory=Smoke,
        description="The load that the smoke test sends, and the limits that the server must meet.",
    )
    tune: Tune = Field(
        default_factory=Tune,
        description="What `specrecipe tune` searches. The drafter in `speculation` is always searched.",
    )
    distill: Distill = Field(default_factory=Distill, description="How `specrecipe distill` trains a drafter.")
