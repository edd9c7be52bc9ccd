"""The common form of every kind of input: the words after `vllm serve`, and the environment that they run in."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.source import Location, MappingNode, Problem, Route, Scalar
from specrecipe.sources.host import Host
from specrecipe.sources.manifests.workload import LiveWorkload

Variables = dict[str, Scalar]
Mounts = dict[str, Scalar | Path]
"""Maps a path in the container to the text of the file there, or to the host path that is mounted there."""

SECRET_VARIABLES = {"HF_TOKEN": "hub_token", "HUGGING_FACE_HUB_TOKEN": "hub_token", "VLLM_API_KEY": "api_key"}
SECRET_FLAGS = {"api-key": "api_key", "hf-token": "hub_token"}

UNRESOLVED = re.compile("\0([^\0]*)\0")
# A reference that no shell or kubelet replaced, but that envsubst, Flux, kustomize or a template still may.
PLACEHOLDER = re.compile(r"\$\{\w[^}\n]{0,200}\}|\$\([A-Z]\w*\)|\$[A-Z]\w+|\{\{-? ?[.$a-z][^}\n]{0,200}\}\}")


def unresolved(expression: str) -> str:
    """A marker for a value that is known only at run time. It uses NUL, which no real argument can hold."""
    return f"\0{expression}\0"


def is_unresolved(text: str) -> bool:
    return bool(UNRESOLVED.search(text))


def first_stand_in(text: str) -> str:
    """The first unresolved variable or placeholder, as written. The text around it is omitted: it may be a secret."""
    match = UNRESOLVED.search(text) or PLACEHOLDER.search(text)
    return match[0].strip("\0") if match else ""


def refuse_unresolved(*texts: str) -> None:
    if expressions := dict.fromkeys(expression for text in texts for expression in UNRESOLVED.findall(text)):
        remedy = "Write the value itself, or add a line such as NAME=value above. Import never runs the input."
        raise SpecrecipeError(f"The input does not give the value of: {', '.join(list(expressions)[:20])}.", remedy)


class Unseen(NamedTuple):
    """A part of the server that the input does not hold."""

    place: Location
    what: str
    remedy: str = ""
    may_set: Literal["flags", "variables", "nothing"] = "nothing"
    stops_import: bool = False


@dataclass
class Invocation:
    start: Location
    words: list[Scalar] = field(default_factory=list)
    env: Variables = field(default_factory=dict)
    shell_variables: Collection[str] = ()  # that the script sets, exported or not
    config: MappingNode | None = None  # a vLLM config file, in the place of words
    mounts: Mounts = field(default_factory=dict)
    image: Scalar | None = None
    name: str | None = None
    gpu: str | None = None
    host: Host = field(default_factory=Host)
    is_guess: bool = False  # only an image's entrypoint could make these words a vLLM command
    is_worker: bool = False  # of a group, whose leader starts the same server
    spellings: dict[str, str] = field(default_factory=dict)  # the file's own key for a flag
    faults: list[Problem] = field(default_factory=list)  # vLLM would not start, and the intent is unclear
    traps: list[Problem] = field(default_factory=list)  # mistakes whose intent is clear; the intended value is read
    unseen: list[Unseen] = field(default_factory=list)
    # The rest is for import.
    workload: LiveWorkload | None = None
    kubernetes: dict[str, Any] = field(default_factory=dict)
    secret_keys: dict[str, dict[str, str]] = field(default_factory=dict)  # for each unresolved word that a Secret fills
    inherited: Variables = field(default_factory=dict)  # the part of `env` that a whole ConfigMap supplies
    places: dict[Route, Location] = field(default_factory=dict)  # for recipe keys that do not come from `words`
    plain_secrets: list[str] = field(default_factory=list)  # API keys and tokens, to be removed wherever they appear
    notes: list[str] = field(default_factory=list)

    @property
    def is_opaque(self) -> bool:
        """It runs vLLM by a command that the input does not hold."""
        return not self.words and self.config is None and any(one.stops_import for one in self.unseen)


def opaque(place: Location, what: str, remedy: str) -> Invocation:
    return Invocation(place, unseen=[Unseen(place, what, remedy, "flags", stops_import=True)])
