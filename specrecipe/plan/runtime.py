"""Which vLLM will run."""

from typing import NamedTuple

from specrecipe.facts.features import Feature
from specrecipe.facts.images import CPU_IMAGE, ROCM_IMAGE, Image, image_of
from specrecipe.facts.releases import Release, release_for
from specrecipe.recipe import Recipe
from specrecipe.recipe.gpus import CPU


class Runtime(NamedTuple):
    version: str  # as the recipe declares it
    release: Release  # the facts of that release, or of the nearest one
    image: Image

    @property
    def is_certain(self) -> bool:
        """False where the server may differ from the release that the facts describe."""
        return self.release.version == self.version and self.image.is_official

    def has(self, feature: Feature) -> bool:
        return feature.is_in(self.version)


def runtime_of(recipe: Recipe) -> Runtime:
    return Runtime(recipe.vllm.version, release_for(recipe.vllm.version), image_of(_image(recipe)))


def _image(recipe: Recipe) -> str:
    official = CPU_IMAGE if recipe.hardware.gpu == CPU else ROCM_IMAGE
    image = recipe.vllm.image or "v" + recipe.vllm.version.partition("+")[0]
    if image.startswith("sha256:"):
        return f"{official}@{image}"
    return image if "/" in image or ":" in image else f"{official}:{image}"
