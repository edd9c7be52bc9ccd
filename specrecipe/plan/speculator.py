"""How the server drafts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from specrecipe.base.methods import NONE, Method
from specrecipe.facts.checkpoints.lock import Lock
from specrecipe.facts.flags import with_booleans
from specrecipe.facts.json_values import integer, truth
from specrecipe.facts.releases import Release
from specrecipe.plan.models import ServedModel, served_model
from specrecipe.recipe.sections.speculation import ScheduleRow, Speculation

ADAPTIVE = "enable_adaptive_verification"


class Speculator(NamedTuple):
    method: Method
    length: int  # 0 with speculation off
    schedule: tuple[ScheduleRow, ...]
    options: Mapping[str, Any]
    named: ServedModel | None  # the drafter that the recipe names, whether or not the method loads it
    revision: str | None  # the drafter's commit, also where the target holds the drafter

    @property
    def enabled(self) -> bool:
        return self.method is not NONE

    @property
    def drafter(self) -> ServedModel | None:
        return None if self.method.looks_up else self.named

    @property
    def longest_draft(self) -> int:
        scheduled = max((row.length for row in self.schedule), default=0)
        return min(scheduled or self.length, self.length)

    @property
    def verifies_adaptively(self) -> bool:
        return self.option_on(ADAPTIVE) and not self.option_on("prefill_context_kv_only")

    def option_on(self, name: str) -> bool:
        return name in self.options and bool(truth(self.options[name]))

    def option_integer(self, name: str) -> int | None:
        return integer(self.options[name]) if name in self.options else None


def speculator_of(
    written: Speculation, target: ServedModel, folder: Path, release: Release, fetched: Lock
) -> Speculator:
    method = release.method(written.method)
    named = served_model(written.drafter, written, folder, fetched) if written.drafter else None
    # vLLM does not hand the target's revision to a drafter that lives in the target's own repository.
    inherited = None if method is NONE or method.looks_up else target.revision
    return Speculator(
        method=method,
        length=written.proposal_length,
        schedule=written.schedule or (),
        options=with_booleans(
            {key.replace("-", "_"): v for key, v in written.options.items()}, release.speculative_keys
        ),
        named=named,
        revision=named.revision if named else written.revision or inherited,
    )
