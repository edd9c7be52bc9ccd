import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from specrecipe.base.methods import NONE
from specrecipe.recipe.sections.speculation import MethodName, Options
from specrecipe.recipe.values import (
    Count,
    Flag,
    Invalid,
    ModelName,
    Revision,
    Section,
    any_case,
    one_or_many,
    shown,
)

LONGEST_PROPOSAL = 64
_HOW_TO_WRITE = "Name lengths, as in [3, 7, 11], or a range, as in 1-8."
Objective = Literal["throughput", "time_per_token"]


def _span(value: object) -> range:
    ends = re.fullmatch(r"([0-9]{1,15})(?: *- *([0-9]{1,15}))?", str(value))
    if ends is None:
        raise Invalid(f"cannot be {shown(value)}", _HOW_TO_WRITE)
    first, last = int(ends[1]), int(ends[2] or ends[1])
    if first == 0:
        raise Invalid("cannot hold 0", "Start at 1: speculation off is always measured.")
    if first > last:
        raise Invalid(f"has a range that runs backwards: {shown(value)}", f"Write {last}-{first}.")
    if last > LONGEST_PROPOSAL:
        raise Invalid(f"cannot go above {LONGEST_PROPOSAL}", "Drafters seldom gain past 16 tokens.")
    return range(first, last + 1)


def _lengths(value: Any) -> tuple[int, ...]:
    items: Any = one_or_many(value)
    if not items:
        raise Invalid("is an empty list", _HOW_TO_WRITE)
    return tuple(sorted({length for item in items for length in _span(item)}))


def _speculates(method: str) -> str:
    if method == NONE.name:
        raise Invalid("need not be none", "Remove this candidate: speculation off is always measured.")
    return method


_SPAN = {"type": ["integer", "string"], "minimum": 1, "maximum": LONGEST_PROPOSAL, "pattern": r"^\d+( *- *\d+)?$"}
ProposalLengths = Annotated[
    tuple[int, ...], PlainValidator(_lengths), WithJsonSchema({"anyOf": [_SPAN, {"type": "array", "items": _SPAN}]})
]


class Candidate(Section):
    method: Annotated[MethodName, AfterValidator(_speculates)] = Field(description="vLLM's name for the method.")
    drafter: ModelName | None = Field(None, description="A hub id or a folder. Absent for native MTP, ngram, suffix.")
    revision: Revision | None = Field(None, description="The drafter's hub commit. Default: the one in the lock file.")
    shapes_from: ModelName | None = Field(None, description="A drafter of the same shape, for lint to use.")
    options: Options = Field(default_factory=dict, description="Any other key of vLLM's --speculative-config.")
    proposal_lengths: ProposalLengths | None = Field(None, description="In place of tune.proposal_lengths.")

    def as_speculation(self) -> dict[str, Any]:
        """The keys of a speculation section, all but its length and schedule."""
        return {key: value for key, value in self if key != "proposal_lengths"}


class Tune(Section):
    objective: Annotated[Objective, any_case("throughput", "time_per_token")] = Field(
        "throughput", description="The server's output tokens/s, or each user's time for an output token."
    )
    proposal_lengths: ProposalLengths | None = Field(
        None, description="The lengths allowed: [3, 7, 11], or 1-8. Default: 1 to 8, or to a block drafter's limit."
    )
    candidates: Annotated[tuple[Candidate, ...], BeforeValidator(one_or_many)] = Field(
        (), description="Methods and drafters to try beside the recipe's own."
    )
    max_launches: Count = Field(5, description="The most launches for each drafter, beside the baseline.")
    allow_schedule: Flag = Field(True, description="False holds the recommendation to one length for every load.")
