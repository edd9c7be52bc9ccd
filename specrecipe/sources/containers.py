"""A container outside Kubernetes, as `docker run` or Compose describes it."""

import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from specrecipe.recipe.sections.kubernetes_names import SHARED_MEMORY_PATH
from specrecipe.recipe.source import Location, Scalar
from specrecipe.sources.host import DEFAULT_SHARED_MEMORY, UNLIMITED, Grant, Host, bytes_in
from specrecipe.sources.invocation import Invocation, Mounts, Unseen, Variables, is_unresolved, unresolved

_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|replace|no-healthcheck)"
)
_OPTION_OR_IMAGE = re.compile(r"-[a-z]$|--(device|ipc|shm|net|name|rm|env|vol|group|cap|sec|priv)|\S*vllm\S*:")
_LONG_NAMES = {"-e": "--env", "-v": "--volume"}


@dataclass
class Container:
    start: Location
    is_compose: bool = False
    image: Scalar | None = None
    entrypoint: list[Scalar] = field(default_factory=list)
    arguments: list[Scalar] = field(default_factory=list)
    env: Variables = field(default_factory=dict)
    options: dict[str, list[Scalar]] = field(default_factory=dict)  # under the names that `docker run` has for them
    left_out: list[str] = field(default_factory=list)
    is_partial: bool = False  # it has further options that the input does not show

    def values(self, *names: str) -> list[Scalar]:
        return [value for name in names for value in self.options.get(name, ())]

    @property
    def mounts(self) -> Mounts:
        pairs = (value.split(":")[:2] for value in self.values("--volume") if ":" in value)
        return {inside: Path(outside) for outside, inside in pairs if re.match(r"\.?\.?/[^\0]*$", outside)}

    def describe(self, invocation: Invocation) -> None:
        """Adds what the container's options say of the server."""
        if not invocation.host.gpus:
            invocation.host = self._host()
        for file in self.values("--env-file"):
            remedy = "Set the variables that vLLM reads beside the command instead."
            invocation.unseen.append(Unseen(file.place, "the variables in this file", remedy, "variables"))
        if names := ", ".join(dict.fromkeys(self.left_out)):
            invocation.notes.append(f"Left out the container's options, since render writes its own: {names}.")
        if self.values("--volume", "--mount"):
            invocation.notes.append("Use kubernetes.volumes to mount the files that the command reads.")

    def _host(self) -> Host:
        devices = self.values("--device", "--runtime", "--privileged", "--gpus")
        is_amd = any(re.search("kfd|amd", value) for value in devices)
        others = [*self.values("--gpus"), *(value for value in devices if "nvidia" in value)]
        key = "devices: [/dev/kfd, /dev/dri]" if self.is_compose else "--device /dev/kfd --device /dev/dri"
        host = Host(nvidia=Grant(1, others[0].place, key) if others and not is_amd else None, is_amd=is_amd)
        if self.is_partial:
            return host
        if not (is_amd or self.values("--privileged") or any(map(is_unresolved, devices))):
            host.gpus = Grant(0, self.start, key)
        host.shared_memory = self._shared_memory()
        host.has_storage = bool(self.values("--volume", "--mount", "--volumes-from"))
        return host

    def _shared_memory(self) -> Grant | None:
        key = "'ipc: host' or shm_size" if self.is_compose else "--ipc=host or --shm-size"
        is_mounted = any(SHARED_MEMORY_PATH in value for value in self.values("--volume", "--mount", "--tmpfs"))
        if is_mounted or any(mode not in ("private", "shareable") for mode in self.values("--ipc")):
            return Grant(UNLIMITED, self.start, key)
        if not (sizes := self.values("--shm-size")):
            return Grant(DEFAULT_SHARED_MEMORY, self.start, key)
        size = bytes_in(sizes[-1])
        return Grant(size, sizes[-1].place, key) if size else None


def read_run(start: Location, words: list[Scalar], outer_env: Variables) -> Container:
    """`words` follow `docker run`."""
    container, rest = Container(start), deque(words)
    while rest and container.image is None:
        word = rest.popleft()
        if word.startswith("-"):
            _take_option(container, *_option(word, rest), outer_env)
        elif is_unresolved(word) and rest and _OPTION_OR_IMAGE.match(rest[0]):
            container.is_partial = True
        else:
            container.image = word
    container.arguments = list(rest)
    return container


def _take_option(container: Container, option: str, value: Scalar, outer_env: Variables) -> None:
    name = _LONG_NAMES.get(option, option)
    if name == "--env":
        variable, equals, text = value.partition("=")
        inherited = outer_env.get(variable, Scalar.at(value.place, unresolved(f"${variable}")))
        container.env[variable] = Scalar.at(value.place, text) if equals else inherited
    elif name == "--entrypoint":
        # An empty one still replaces the image's.
        container.entrypoint = [Scalar.at(value.place, part) for part in value.split() or ["env"]]
    else:
        container.options.setdefault(name, []).append(value)
        container.left_out.append(option)


def _option(word: Scalar, rest: deque[Scalar]) -> tuple[str, Scalar]:
    option, equals, value = word.partition("=")
    if _SWITCHES.fullmatch(option):
        return option, word
    if not word.startswith("--") and len(word) > 2:
        return word[:2], Scalar.at(word.place, word[2:].removeprefix("="))
    return option, Scalar.at(word.place, value) if equals or not rest else rest.popleft()
