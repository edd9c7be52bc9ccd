"""Which vLLM will run."""

from collections.abc import Iterator

from specrecipe.facts.releases import known_versions, version_number
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject

VERSION = ("vllm", "version")
IMAGE = ("vllm", "image")


@rule("release-without-facts", "warning", "Lint has no data for the pinned vLLM release.")
def release_without_facts(subject: Subject) -> Iterator[Fault]:
    """Flags, keys and architectures change with every release. Lint checks against the nearest release that it knows,
    and reports errors that depend on the release as warnings.
    """
    version = subject.plan.runtime.version
    if subject.release.version != version:
        oldest, *_, latest = known_versions() * 2
        remedy = f"Pin a release from {oldest} to {latest}"
        yield Fault(
            VERSION,
            f"Lint has no data for vLLM {version}, so it checks against {subject.release.version}. Errors that depend "
            "on the release become warnings.",
            remedy + (", or upgrade specrecipe." if version_number(version) > version_number(latest) else "."),
        )


@rule("custom-image", "warning", "The image is not one of vLLM's releases.")
def custom_image(subject: Subject) -> Iterator[Fault]:
    """A custom image may contain patches, plugins or another release. Lint still checks against `vllm.version`, but
    reports errors that depend on the release as warnings. A mirror or a digest of the official image does not count as
    custom.
    """
    if not subject.image.is_official and not subject.image.moves:
        deprecated = subject.image.repository.endswith("rocm/vllm")
        yield Fault(
            IMAGE,
            f"Lint cannot see inside {subject.plan.image}, so errors that are specific to {subject.vllm} become "
            "warnings.",
            "rocm/vllm is deprecated: remove vllm.image to run vllm/vllm-openai-rocm."
            if deprecated
            else "Keep vllm.version at the release that the image was built from.",
        )


@rule("moving-image", "error", "The image's tag does not name a fixed build.", source="docs/deployment/docker.md")
def moving_image(subject: Subject) -> Iterator[Fault]:
    """`latest` and `nightly` point to a new build every few days. A pod that restarts then runs a vLLM that nobody has
    checked, next to replicas that still run the old one.
    """
    if subject.image.moves:
        yield Fault(
            IMAGE,
            f"{subject.plan.image} can be a different build each time a pod starts.",
            "Name a fixed tag or a digest, or remove vllm.image to run the official image of vllm.version.",
        )


@rule("image-mismatch", "error", "The image is for other hardware, or another release than the recipe declares.")
def image_mismatch(subject: Subject) -> Iterator[Fault]:
    """vLLM's CUDA image finds no device on an AMD node. With the wrong release, lint would check flags and
    methods against a vLLM other than the one that runs.
    """
    image, declared = subject.image, subject.plan.runtime.version.partition("+")[0]
    if image.platform and image.platform != ("rocm" if subject.gpu else "cpu"):
        built_for = {"rocm": "AMD GPUs", "cuda": "NVIDIA GPUs", "cpu": "CPUs"}[image.platform]
        yield Fault(
            IMAGE,
            f"{subject.plan.image} is built for {built_for}, and hardware.gpu is {subject.hardware.gpu}.",
            "Remove vllm.image: the default is the official image for this hardware.",
        )
    elif subject.recipe.vllm.image and image.version and image.version != declared:
        yield Fault(
            IMAGE,
            f"The image contains vLLM {image.version}, but vllm.version says {declared}.",
            f"Set vllm.version to {image.version}, or remove vllm.image.",
        )
