import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from specrecipe.base.methods import NONE
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS, DrafterRevision, DrafterShapes, MethodName, Options
from specrecipe.recipe.values import (
    Count,
    Flag,
    Invalid,
    ModelName,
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
        raise Invalid("cannot be none", "Remove this candidate: speculation off is always measured.")
    return method


_SPAN = {"type": ["integer", "string"], "minimum": 1, "maximum": LONGEST_PROPOSAL, "pattern": r"^\d+( *- *\d+)?$"}
ProposalLengths = Annotated[
    tuple[int, ...], PlainValidator(_lengths), WithJsonSchema({"anyOf": [_SPAN, {"type": "array", "items": _SPAN}]})
]


def _without_lengths(options: object) -> object:
    for name in options if isinstance(options, dict) else ():
        if TYPED_OPTIONS.get(name) in ("proposal_length", "schedule"):
            remedy = "Remove it, because tune finds the lengths. To limit them, give the candidate proposal_lengths."
            raise Invalid("cannot be set for a candidate", remedy, at=(name,))
    return options


class Candidate(Section):
    method: Annotated[MethodName, AfterValidator(_speculates)] = Field(
        description="vLLM's name for the method. It cannot be `none`, because speculation off is always measured."
    )
    drafter: ModelName | None = Field(
        None, description="The draft model, as a hub id or a folder. Leave it out for native MTP, `ngram` and `suffix`."
    )
    revision: DrafterRevision = None
    shapes_from: DrafterShapes = None
    options: Annotated[Options, BeforeValidator(_without_lengths)] = Field(
        default_factory=dict, description="Any other key of vLLM's --speculative-config."
    )
    proposal_lengths: ProposalLengths | None = Field(
        None, description="The lengths to search for this candidate. Default: as for `tune.proposal_lengths`."
    )

    def as_speculation(self) -> dict[str, Any]:
        """The candidate as a speculation section, without a length or a schedule."""
        return {key: value for key, value in self if key != "proposal_lengths"}


class Tune(Section):
    objective: Annotated[Objective, any_case("throughput", "time_per_token")] = Field(
        "throughput",
        description="What to optimise. `throughput` is the output tokens per second of the whole server. "
        "`time_per_token` is the time that each user waits for an output token.",
    )
    proposal_lengths: ProposalLengths | None = Field(
        None,
        description="The lengths to search: a number, a range such as `1-8`, or a list of either, up to 64. Default: "
        "1 to 8, or for a block drafter such as DFlash, 1 to the length that it was trained for (15 if that is "
        "unknown). The default always reaches `speculation.proposal_length`.",
    )
    candidates: Annotated[tuple[Candidate, ...], BeforeValidator(one_or_many)] = Field(
        (),
        description="Other methods and drafters to try, besides the one in `speculation`. A candidate inherits "
        "nothing from `speculation`.",
    )
    max_launches: Count = Field(
        5,
        description="The most server launches for each drafter. Failed launches count, and so do the launch that "
        "switches lengths and the one that confirms the winner. Launches for a baseline and for adaptive verification "
        "are extra.",
    )
    allow_schedule: Flag = Field(
        True,
        description="Whether tune may recommend a `speculation.schedule`. False limits it to one length for every "
        "load, which also rules out adaptive verification.",
    )
