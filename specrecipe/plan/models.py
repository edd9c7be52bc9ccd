"""The target and the drafter: where each is, at which commit, and what is known of it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lock import Lock
from specrecipe.facts.checkpoints.lookup import find, pinned_revision
from specrecipe.facts.flags import Arguments
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.recipe.sections.target import Target
from specrecipe.recipe.values import is_folder, rebase

_CONTEXT_WORDS = ("rope", "position", "max_seq", "max_length")
_SHAPE_WORDS = ("architectures", "model_type", "layers", "hidden_size", "heads", "head_dim", "vocab", "quantization")


@dataclass(frozen=True)
class ServedModel:
    """Its facts are read when first asked for, so that a command can be built without them."""

    name: str  # a relative path starts from `folder`, which holds the recipe
    folder: Path
    revision: str | None  # the commit that the lock holds, or else `asked_revision`
    asked_revision: str | None
    shapes_from: str | None
    args: Arguments | None = field(default=None, compare=False)  # the flags that may replace its config
    known: Checkpoint | None = None  # facts that the caller already has
    fetched: Lock = field(default_factory=dict, compare=False)  # read from the hub by this run, and pinned nowhere

    @property
    def is_folder(self) -> bool:
        return is_folder(self.name)

    @property
    def from_hub(self) -> bool:
        return not self.is_folder and "://" not in self.name

    def seen_from(self, workdir: Path) -> str:
        return rebase(self.name, self.folder, workdir) if self.is_folder else self.name

    @cached_property
    def stored_facts(self) -> Checkpoint | None:
        return self.known or find(self.folder, self.name, self.asked_revision, self.shapes_from, self.fetched)

    @cached_property
    def facts(self) -> Checkpoint | None:
        """The stored facts without those that flags override. Lint reports the overridden ones as not checked."""
        stored = self.stored_facts
        if stored is None or self.args is None:
            return stored
        overrides = self.args.mapping("hf-overrides")
        keys = " ".join([*overrides, *(key for part in overrides.values() if isinstance(part, dict) for key in part)])
        if "hf-config-path" in self.args or any(word in keys for word in _SHAPE_WORDS):
            return None
        return stored._replace(context_length=None) if any(word in keys for word in _CONTEXT_WORDS) else stored


def served_model(
    name: str, section: Target | Speculation, folder: Path, fetched: Lock, args: Arguments | None = None
) -> ServedModel:
    pinned = pinned_revision(folder, name, section.revision)
    return ServedModel(name, folder, pinned, section.revision, section.shapes_from, args, fetched=fetched)
