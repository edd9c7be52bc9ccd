from collections.abc import Callable
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from specrecipe.base import defaults
from specrecipe.base.defaults import BUILT_IN_WORKLOADS, OptionalCheck
from specrecipe.base.limits import LIMITS
from specrecipe.recipe.values import (
    Count,
    FilePath,
    Invalid,
    JsonMapping,
    Positive,
    Rate,
    Section,
    any_case,
    file_path,
    fraction,
    number,
    one_or_many,
    positive_number,
    shown,
    text,
    whole_number,
)

MOST_REQUESTS = 100_000
MOST_CONCURRENCY = 16_384
_SET_BY_THE_TEST = {
    **dict.fromkeys(("model", "stream", "stream_options", "n", "cache_salt"), "Remove it."),
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "Set smoke.max_tokens instead."),
    **dict.fromkeys(("messages", "prompt"), "Put prompts in a file, and name it in smoke.workload."),
}

# One number for every level, or one for each concurrency that it names.
ByLevel = float | dict[int, float]


def _limit(read: Callable[[object], float]) -> PlainValidator:
    def validate(value: object) -> ByLevel:
        if not isinstance(value, dict):
            return read(value)
        limits = {}
        for level, limit in value.items():
            try:
                limits[_level(level)] = read(limit)
            except Invalid as error:
                raise Invalid(error.message, error.remedy, at=(str(level),)) from None
        return limits

    return PlainValidator(validate)


def _level(key: object) -> int:
    try:
        return whole_number(key)
    except Invalid:
        raise Invalid("is not a concurrency level", "Map levels to limits, as in {1: 40, 16: 400}.") from None


def _accepted_length(value: object) -> float:
    if number(value) < 1:
        remedy = "It counts the target's own token too. For a fraction of the drafts, use min_acceptance_rate."
        raise Invalid(f"is at least 1, not {shown(value)}", remedy)
    return number(value)


def workload_name(value: object, info: ValidationInfo) -> str:
    name = text(value).lower()
    return name if name in BUILT_IN_WORKLOADS else file_path(value, info)


def _at_most(limit: float) -> AfterValidator:
    def validate(value: float) -> float:
        if value > limit:
            raise Invalid(f"cannot be above {limit}", "Lower it.")
        return value

    return AfterValidator(validate)


def _levels(levels: tuple[int, ...]) -> tuple[int, ...]:
    if not levels:
        raise Invalid("is an empty list", "Name a level or more, as in [1, 16].")
    return tuple(sorted(set(levels)))


def _request(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields:
        if name in _SET_BY_THE_TEST:
            raise Invalid("is set by the smoke test itself", _SET_BY_THE_TEST[name], at=(name,))
    return fields


def _schema(**bounds: float) -> WithJsonSchema:
    one = {"type": ["number", "string"], **bounds}
    return WithJsonSchema(
        {"anyOf": [one, {"type": "object", "additionalProperties": {"anyOf": [one, {"type": "null"}]}}]}
    )


PositiveLimit = Annotated[ByLevel, _limit(positive_number), _schema(exclusiveMinimum=0)]


class Expect(Section):
    min_accepted_length: Annotated[ByLevel, _limit(_accepted_length), _schema(minimum=1)] | None = Field(
        None, description="Tokens for each verification step: 1 + accepted / drafts, as vLLM counts it."
    )
    min_acceptance_rate: Annotated[ByLevel, _limit(fraction), _schema(minimum=0, maximum=1)] | None = Field(
        None, description="The fraction of drafted tokens that are accepted."
    )
    min_tokens_per_second: PositiveLimit | None = Field(None, description="Output tokens of the whole server.")
    min_speedup: PositiveLimit | None = Field(None, description="Tokens/s over the baseline's. Needs a baseline.")
    max_time_to_first_token_ms: PositiveLimit | None = Field(None, description="A ceiling on the mean.")
    max_time_per_token_ms: PositiveLimit | None = Field(
        None, description="A ceiling on the mean time for each output token after the first."
    )
    min_known_answers: Rate | None = Field(None, description="The fraction of eight easy questions to get right.")


class Smoke(Section):
    workload: Annotated[str, BeforeValidator(workload_name)] = Field(
        defaults.WORKLOAD,
        description="math, code, chat, or a file of your own prompts.",
        examples=list(BUILT_IN_WORKLOADS),
    )
    requests: Annotated[Count, _at_most(MOST_REQUESTS)] = Field(
        defaults.REQUESTS, description="Requests in a round, at each level; at least the concurrency."
    )
    max_rounds: Count = Field(
        defaults.MAX_ROUNDS, description="Rounds to send at a level while a limit lies inside its interval."
    )
    max_tokens: Count = Field(defaults.MAX_TOKENS, description="The longest answer.")
    concurrency: Annotated[
        tuple[Annotated[Count, _at_most(MOST_CONCURRENCY)], ...], BeforeValidator(one_or_many), AfterValidator(_levels)
    ] = Field(defaults.CONCURRENCY, description="The levels of load: requests in flight at once.")
    request: Annotated[JsonMapping, AfterValidator(_request)] = Field(
        default_factory=dict, description="Fields for every request. The temperature is 0 unless set here."
    )
    baseline: FilePath | None = Field(None, description="A saved result of this recipe without speculation.")
    expect: Expect = Field(
        default_factory=Expect, description="Floors and ceilings: one number, or one for each level."
    )
    skip: Annotated[
        tuple[Annotated[OptionalCheck, any_case(*get_args(OptionalCheck))], ...], BeforeValidator(one_or_many)
    ] = Field((), description="Checks to leave out.")
    long_prompt_tokens: Annotated[Count, _at_most(2**24)] = Field(
        defaults.LONG_PROMPT_TOKENS, description="The long prompt's length, where the context is not shorter."
    )
    tie_margin: Annotated[Positive, _at_most(3)] = Field(
        defaults.TIE_MARGIN, description="Two tokens whose log-probabilities are this close are a near-tie."
    )
    stall_timeout: Positive = Field(
        defaults.STALL_TIMEOUT, description="Seconds without a token after which the server has hung."
    )

    def limits(self) -> dict[str, dict[int, float]]:
        """Each declared floor and ceiling, at the levels that are run."""
        declared = {key: value for key, value in self.expect if value is not None and key in LIMITS}
        return {
            key: {level: limit[level] for level in self.concurrency if level in limit}
            if isinstance(limit, dict)
            else dict.fromkeys(self.concurrency, limit)
            for key, limit in declared.items()
        }
