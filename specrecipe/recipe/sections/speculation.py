import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from specrecipe.base.methods import METHODS, NONE
from specrecipe.recipe.values import (
    Count,
    Invalid,
    ModelName,
    Revision,
    Section,
    json_value,
    shown,
    text,
    whole_number,
)

COMMON_METHODS = [name for name, method in METHODS.items() if method.common]
TYPED_OPTIONS = {
    "method": "method",
    "model": "drafter",
    "revision": "revision",
    "num_speculative_tokens": "proposal_length",
    "num_speculative_tokens_per_batch_size": "schedule",
}
_SPELLINGS = {method.replace("_", ""): method for method in COMMON_METHODS} | dict.fromkeys(
    ("off", "no", "false"), NONE.name
)


def method_name(value: object) -> str:
    """vLLM's spelling of a method: EAGLE-3 is eagle3. Whether a release has the method is for lint to say."""
    name = re.sub(r"[- ]", "_", str(value).strip().lower())
    return _SPELLINGS.get(name.replace("_", ""), name)


def _method(value: object) -> str:
    name = method_name(text(value))
    if not re.fullmatch(r"[a-z][a-z0-9_.]{0,99}", name):
        raise Invalid(f"cannot be {shown(value)}", f"Choose from: {', '.join(COMMON_METHODS)}.")
    return name


class ScheduleRow(NamedTuple):
    """The proposal length for batch sizes from `first` to `last`, inclusive."""

    first: int
    last: int
    length: int


def _schedule_row(value: object) -> ScheduleRow:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise Invalid("must be [from, to, length]", "Write rows of three numbers, as in [[1, 8, 5], [9, 256, 2]].")
    return ScheduleRow(*(whole_number(item, minimum=0) for item in value))


def _not_typed(option: str) -> str:
    if option in TYPED_OPTIONS:
        raise Invalid("repeats what a typed key owns", f"Set speculation.{TYPED_OPTIONS[option]} instead.")
    return option


MethodName = Annotated[str, BeforeValidator(_method), Field(examples=list(COMMON_METHODS))]
Options = Annotated[dict[Annotated[str, AfterValidator(_not_typed)], Any], BeforeValidator(lambda raw: json_value(raw))]
Schedule = tuple[Annotated[ScheduleRow, PlainValidator(_schedule_row, json_schema_input_type=list[int])], ...]


class Speculation(Section):
    method: MethodName = Field(description="vLLM's name for the method, or none to turn speculation off.")
    drafter: ModelName | None = Field(None, description="A hub id or a folder. Absent for native MTP, ngram, suffix.")
    revision: Revision | None = Field(None, description="The drafter's hub commit. Default: the one in the lock file.")
    shapes_from: ModelName | None = Field(
        None, description="A drafter of the same shape, for lint to use where it cannot see this one."
    )
    proposal_length: Count = Field(0, description="Tokens drafted in each step.")
    schedule: Schedule | None = Field(None, description="The length by batch size: rows of [from, to, length].")
    options: Options = Field(default_factory=dict, description="Any other key of vLLM's --speculative-config.")

    @property
    def enabled(self) -> bool:
        return self.method != NONE.name
