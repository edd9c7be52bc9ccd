"""The vLLM release that an image's tag names."""

import re

from specrecipe.facts.images import Image, image_of

# As in v0.35.0, v0.35.0-rocm, and AMD's rocm7.2.1_vllm_0.33.0_20261101.
_IN_A_TAG = re.compile(r"^v(\d+\.\d+\.\d+)(?![\d.a-z])|vllm[_-]v?(\d+\.\d+\.\d+)")


def image_named(reference: str | None) -> Image:
    return image_of((reference or "").removeprefix("docker.io/"))


def release_in(image: Image) -> str | None:
    """None for another project's image, whose tag is not a vLLM version."""
    if image.version:
        return image.version
    match = _IN_A_TAG.search(image.tag)
    if not match:
        return None
    is_vllms = "vllm" in image.repository and match[0].startswith("v0.") and not image.repository.startswith("lmcache/")
    return match[2] or (match[1] if is_vllms else None)


def in_full(reference: str) -> str:
    """Without a tag or a registry, a recipe would take a bare word for a tag of the official image."""
    return reference if re.search("[/:]", reference) else f"{reference}:latest"
