"""What each vLLM release accepts, as `scripts/vllm_facts` extracted it from the released wheel."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from packaging.version import Version

from specrecipe.base.methods import Method, method_named
from specrecipe.facts.attention import Backend, attention_of
from specrecipe.facts.checkpoints import Checkpoint

FACTS_FOLDER = Path(__file__).parent / "data" / "vllm"

Entry = TypeVar("Entry")


class Setting(NamedTuple):
    """What a flag, a variable or a key of a JSON flag takes."""

    name: str
    # boolean, integer, size (an integer, or 32k), number, text, json, json-or-text, list, mapping.
    # Empty where vLLM's type is too mixed to check.
    kind: str = ""
    choices: tuple[str, ...] = ()
    any_case: bool = False  # ignores case, and accepts dashes for underscores
    lowered: bool = False  # vLLM's configuration puts it in lower case
    suggestions: tuple[str, ...] = ()  # vLLM's own values, where a plugin can add more
    nullable: bool = False  # the text `None` unsets it
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    aliases: tuple[str, ...] = ()  # with their dashes: -tp
    negations: tuple[str, ...] = ()  # with their dashes: --no-enable-lora, --disable-lora
    many: bool = False  # takes several words
    repeated: bool = False  # takes one word, and may be given several times
    value_optional: bool = False
    keys: Mapping[str, "Setting"] | None = None  # of a JSON flag that refuses unknown keys

    @property
    def is_boolean(self) -> bool:
        return self.kind == "boolean"

    @property
    def takes_json(self) -> bool:
        return self.kind in ("json", "json-or-text")


class Architecture(NamedTuple):
    """What the ROCm class behind an architecture name can do."""

    name: str
    aux_states: bool  # hands hidden states to EAGLE-3, DFlash and DSpark drafters
    aux_states_over_pipeline: bool | None
    pipeline_parallel: bool
    lora: bool
    hybrid: bool  # has linear-attention or Mamba layers
    multimodal: bool
    drafts_for: str | None  # the method that a drafter's class declares


class MtpHead(NamedTuple):
    architecture: str | None = None
    layers: int | None = None  # where vLLM fixes the count instead of reading the config


class _Table(Mapping[str, Entry]):
    """Builds each entry on first use, since a recipe needs only about a dozen of the thousand entries."""

    def __init__(self, rows: dict[str, Any], build: Callable[[str, Any], Entry]) -> None:
        self._rows = rows
        self._entry = functools.cache(lambda name: build(name, rows[name]))

    def __getitem__(self, name: str) -> Entry:
        return self._entry(name)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class Release:
    def __init__(self, facts: dict[str, Any]) -> None:
        self.version: str = facts["version"]
        self.number = version_number(self.version)
        self.flags: Mapping[str, Setting] = _Table(facts["flags"], _setting)  # without dashes
        self.variables: Mapping[str, Setting] = _Table(facts["variables"], _setting)
        self.refused_variables = frozenset[str](facts["refused_variables"])
        # Read somewhere in vLLM, though its own check of the environment calls them unknown.
        self.undeclared_variables = frozenset[str](facts["undeclared_variables"])
        self.speculative_keys: Mapping[str, Setting] = _Table(facts["speculative_keys"], _setting)
        # Each name that `method` takes, and the method that it stands for.
        self.methods: dict[str, str] = {name: row.get("renamed", name) for name, row in facts["methods"].items()}
        # None for a class that could not be imported without a GPU.
        self.architectures: Mapping[str, Architecture | None] = _Table(facts["architectures"], _architecture)
        # By the target's `model_type` or architecture.
        self.mtp_heads: Mapping[str, MtpHead] = _Table(facts["mtp_heads"], lambda _, row: MtpHead(**row))
        self.speculators_types = frozenset[str](facts["speculators_types"])
        self.quantizations = frozenset[str](facts["quantizations"])
        self.rocm_quantizations = frozenset[str](facts["rocm_quantizations"])
        self.tool_call_parsers = frozenset[str](facts["tool_call_parsers"])
        self.reasoning_parsers = frozenset[str](facts["reasoning_parsers"])
        self.unquantized_moe_backends = frozenset[str](facts["unquantized_moe_backends"])
        # A server's defaults on an Instinct GPU.
        self.default_batched_tokens: int = facts["default_batched_tokens"]
        self.default_sequences: int = facts["default_sequences"]
        self._flag_names: dict[str, str] = {
            spelling: name
            for name, row in facts["flags"].items()
            for spelling in (f"--{name}", *row.get("aliases", ()), *row.get("negations", ()))
        }

    @property
    def attention_backends(self) -> Mapping[str, Backend]:
        return attention_of(self.version).backends

    def flag(self, spelling: str) -> Setting | None:
        """The flag behind a word of the command line: `-tp`, `--max_num_seqs`, `--no-enable-lora`.

        The word switches it off if `normal_spelling(word) in flag.negations`.
        """
        name = self._flag_names.get(normal_spelling(spelling))
        return self.flags[name] if name else None

    def in_full(self, spelling: str) -> str:
        """Expand an abbreviated flag. vLLM's parser accepts an abbreviation if only one flag starts with it."""
        word = normal_spelling(spelling)
        if word in self._flag_names or not word.startswith("--"):
            return word
        meanings = [known for known in self._flag_names if known.startswith(word)]
        return meanings[0] if len(meanings) == 1 else word

    def method(self, name: str) -> Method:
        """The method under its current name. For example, deepseek_mtp gives mtp."""
        return method_named(self.methods.get(name, name))

    def mtp_head(self, checkpoint: Checkpoint) -> MtpHead | None:
        names = (checkpoint.model_type, checkpoint.architecture, checkpoint.text_model_type)
        return next((self.mtp_heads[name] for name in names if name and name in self.mtp_heads), None)


def normal_spelling(spelling: str) -> str:
    return spelling.replace("_", "-") if spelling.startswith("--") else spelling


@functools.cache
def version_number(version: str) -> Version:
    """The release itself: a candidate such as 0.35.0rc1, or a local build, counts as 0.35.0."""
    return Version(re.split(r"\.?[a-z+]", version.removeprefix("v"))[0])


@functools.cache
def known_versions() -> tuple[str, ...]:
    """The releases with facts, oldest first."""
    return tuple(sorted((path.stem for path in FACTS_FOLDER.glob("*.json")), key=version_number))


def latest_version() -> str:
    return known_versions()[-1]


@functools.cache
def release_for(version: str) -> Release:
    """The facts of this release, or of the nearest one: compare `.version` to tell which."""
    if version in known_versions():
        return Release(json.loads((FACTS_FOLDER / f"{version}.json").read_bytes()))
    wanted = version_number(version)

    def distance(known: str) -> tuple[int, ...]:
        number = version_number(known)
        minors_apart = abs((number.major - wanted.major) * 1000 + number.minor - wanted.minor)
        return minors_apart, -number.micro if minors_apart else abs(number.micro - wanted.micro)

    return release_for(min(known_versions(), key=distance))


def _frozen(row: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}


def _setting(name: str, row: dict[str, Any]) -> Setting:
    fields = _frozen(row)
    if "keys" in row:
        fields["keys"] = _Table(row["keys"], _setting)
    return Setting(name, **fields)


def _architecture(name: str, row: str | None) -> Architecture | None:
    if row is None:
        return None
    traits = row.split()
    return Architecture(
        name,
        aux_states="aux" in traits,
        aux_states_over_pipeline=True if "aux-pp" in traits else False if "no-aux-pp" in traits else None,
        pipeline_parallel="pp" in traits,
        lora="lora" in traits,
        hybrid="hybrid" in traits,
        multimodal="multimodal" in traits,
        drafts_for=next((t.removeprefix("drafts:") for t in traits if "drafts:" in t), None),
    )
