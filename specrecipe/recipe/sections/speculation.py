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
    """vLLM's spelling of a method: EAGLE-3 is eagle3. Lint checks whether the release has it."""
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


def unless_unused(option: str) -> str:
    """An extra sentence for a remedy. vLLM accepts a `model` for ngram, and ignores it."""
    return " With ngram or suffix, which load no model, just remove it." if option == "model" else ""


def _not_typed(option: str) -> str:
    if option in TYPED_OPTIONS:
        remedy = f"Set {TYPED_OPTIONS[option]} instead, at the same level as options.{unless_unused(option)}"
        raise Invalid("has its own key in the recipe", remedy)
    return option


MethodName = Annotated[str, BeforeValidator(_method), Field(examples=list(COMMON_METHODS))]
Options = Annotated[dict[Annotated[str, AfterValidator(_not_typed)], Any], BeforeValidator(lambda raw: json_value(raw))]
DrafterRevision = Annotated[
    Revision | None,
    Field(
        description="The drafter's hub commit, tag or branch. Default: the commit that `specrecipe lock` pinned, if "
        "any."
    ),
]
DrafterShapes = Annotated[
    ModelName | None,
    Field(
        description="A drafter with the same architecture and sizes. Lint reads its config, but not its list of "
        "tensors, when it cannot read `drafter`."
    ),
]
Schedule = tuple[Annotated[ScheduleRow, PlainValidator(_schedule_row, json_schema_input_type=list[int])], ...]


class Speculation(Section):
    method: MethodName = Field(
        description="vLLM's name for the method, such as `mtp`, `eagle3`, `dflash`, `dspark`, `draft_model`, `ngram` "
        "or `suffix`. `none` turns speculation off, and the other keys here are then ignored. Changing the method "
        "drops an inherited drafter and options."
    )
    drafter: ModelName | None = Field(
        None,
        description="The draft model, as a hub id or a folder. Leave it out for native MTP, `ngram` and `suffix`. "
        "Changing the drafter drops an inherited `revision` and `shapes_from`.",
    )
    revision: DrafterRevision = None
    shapes_from: DrafterShapes = None
    proposal_length: Count = Field(
        0,
        description="The number of tokens drafted in each step (vLLM's `num_speculative_tokens`). It is required "
        "unless the method is `none`, because vLLM's own defaults crash or draft too many.",
    )
    schedule: Schedule | None = Field(
        None,
        description="The proposal length for each range of batch sizes, as rows of `[from, to, length]`. vLLM uses "
        "the last row's length for larger batches. `specrecipe tune` can compute the rows.",
    )
    options: Options = Field(
        default_factory=dict,
        description="Any other key of vLLM's `--speculative-config`. A setting that has its own key in this section "
        "is refused here.",
    )

    @property
    def enabled(self) -> bool:
        return self.method != NONE.name
