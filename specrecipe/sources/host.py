"""What a pod, a container or a Slurm job gives the server. None means that the input does not say."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from specrecipe.recipe.source import Location

DEFAULT_SHARED_MEMORY = 64 * 2**20
UNLIMITED = 2**60
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Grant(NamedTuple):
    amount: int
    place: Location
    key: str  # what sets it, in the file's terms


class Caller(NamedTuple):
    """A probe, a Service or a platform, which expects the server at a port of the pod."""

    title: str
    port: int | str  # a name that the container lacks stays a name
    place: Location
    path: str = ""
    is_signed: bool = False


@dataclass
class Host:
    gpus: Grant | None = None  # on each machine
    nvidia: Grant | None = None  # NVIDIA GPUs that it asks for
    machines: int | None = None  # how many machines one server spans
    may_span: bool = False  # other machines may join it, whatever its flags say
    shared_memory: Grant | None = None
    start_seconds: Grant | None = None  # until a probe kills a server that is still loading
    stall_seconds: Grant | None = None  # until a probe kills a server that has stopped answering
    port: int | None = None  # that vLLM listens on
    loopback: Location | None = None  # where vLLM is told to listen only on loopback
    callers: list[Caller] = field(default_factory=list)
    without_readiness: Location | None = None
    service_link: Location | None = None  # a Service whose address Kubernetes puts in VLLM_PORT
    has_storage: bool | None = None  # apart from the image and volumes that start empty
    is_shared: bool = False  # by several servers
    is_amd: bool = False  # it gets AMD GPUs, however many

    @property
    def has_gpus(self) -> bool:
        return bool(self.is_amd or self.nvidia or (self.gpus and self.gpus.amount))


def whole(text: object) -> int | None:
    return int(str(text)) if re.fullmatch(r"[0-9]{1,9}", str(text)) else None


def bytes_in(size: object) -> int | None:
    """As Docker and Kubernetes write a size. G and Gi are read alike, which is close enough here."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([kmgt]?)i?b?", str(size).lower())
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else None
