"""What an image's name says about the vLLM inside it."""

import re
from functools import lru_cache
from typing import NamedTuple

ROCM_IMAGE = "vllm/vllm-openai-rocm"
CPU_IMAGE = "vllm/vllm-openai-cpu"
CUDA_IMAGE = "vllm/vllm-openai"

_PLATFORMS = {ROCM_IMAGE: "rocm", CPU_IMAGE: "cpu", CUDA_IMAGE: "cuda", "vllm/vllm": "cuda"}
_RELEASE_TAG = re.compile(r"v(\d+\.\d+\.\d+(?:rc\d+|\.post\d+)?)(-.+)?")
_MOVING_TAG = re.compile(r"((rocm|cpu|cu\d+)-)?(latest|nightly|main)(-(rocm|cpu|x86_64|arm64|aarch64|cu\d+))*")


class Image(NamedTuple):
    reference: str
    repository: str
    tag: str
    digest: str
    platform: str | None  # rocm, cpu or cuda; None outside vLLM's own repositories
    version: str | None  # set if the tag names a release

    @property
    def is_official(self) -> bool:
        """Whether vLLM published this as a release. A digest without a tag is assumed to be the declared release."""
        return self.platform is not None and (self.version is not None or not self.tag)

    @property
    def moves(self) -> bool:
        return not self.digest and bool(_MOVING_TAG.fullmatch(self.tag or "latest"))


@lru_cache(maxsize=256)
def image_of(reference: str) -> Image:
    name, _, digest = reference.partition("@")
    folder, slash, last = name.rpartition("/")
    last, _, tag = last.partition(":")
    repository = folder + slash + last
    # A mirror keeps the last two parts of the name.
    platform = _PLATFORMS.get("/".join(repository.split("/")[-2:]))
    if repository.endswith("vllm/vllm") and platform:
        platform = next((word for word in ("rocm", "cpu") if word in tag), platform if tag else "rocm")
    release = _RELEASE_TAG.fullmatch(tag)
    return Image(reference, repository, tag, digest, platform, release[1] if release and platform else None)
