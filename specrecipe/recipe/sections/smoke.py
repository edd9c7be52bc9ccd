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

# One number for all concurrency levels, or a number for each level.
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
        remedy = "Accepted length includes the token that the target adds. For a fraction, use min_acceptance_rate."
        raise Invalid(f"must be at least 1, not {shown(value)}", remedy)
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
        raise Invalid("is an empty list", "Name at least one level, as in [1, 16].")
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
        None,
        description="The floor for tokens produced per draft step. As in vLLM, that is 1 + accepted tokens / draft "
        "steps.",
    )
    min_acceptance_rate: Annotated[ByLevel, _limit(fraction), _schema(minimum=0, maximum=1)] | None = Field(
        None, description="The floor for accepted tokens / drafted tokens, as a fraction from 0 to 1."
    )
    min_tokens_per_second: PositiveLimit | None = Field(
        None, description="The floor for output tokens per second, summed over the whole server."
    )
    min_speedup: PositiveLimit | None = Field(
        None,
        description="The floor for tokens per second divided by the same figure without speculation. It needs a "
        "baseline.",
    )
    max_time_to_first_token_ms: PositiveLimit | None = Field(
        None, description="The ceiling for the mean time to the first token, in milliseconds."
    )
    max_time_per_token_ms: PositiveLimit | None = Field(
        None,
        description="The ceiling for the mean time per output token, in milliseconds. The first token of each answer "
        "is not counted.",
    )
    min_known_answers: Rate | None = Field(
        None,
        description="The fraction of eight easy questions that the server must answer correctly. It is one number for "
        "the whole run, and is checked even if `smoke.skip` names `known-answers`.",
    )


class Smoke(Section):
    workload: Annotated[str, BeforeValidator(workload_name)] = Field(
        defaults.WORKLOAD,
        description="The prompts to send: `math`, `code`, `chat`, or the path of a file of your own. The built-in "
        "prompts are model-written.",
        examples=list(BUILT_IN_WORKLOADS),
    )
    requests: Annotated[Count, _at_most(MOST_REQUESTS)] = Field(
        defaults.REQUESTS,
        description="The number of requests in one round, at each concurrency level. A round never has fewer requests "
        "than its concurrency, or fewer than two.",
    )
    max_rounds: Count = Field(
        defaults.MAX_ROUNDS,
        description="The most rounds to send at one concurrency level. Another round is sent while a limit lies "
        "inside the 95% interval of its measurement. If it still does after the last round, there is no verdict.",
    )
    max_tokens: Count = Field(
        defaults.MAX_TOKENS,
        description="The longest answer, in tokens. The default is lowered to a quarter of `target.max_model_len` if "
        "that is less.",
    )
    concurrency: Annotated[
        tuple[Annotated[Count, _at_most(MOST_CONCURRENCY)], ...], BeforeValidator(one_or_many), AfterValidator(_levels)
    ] = Field(
        defaults.CONCURRENCY,
        description="The concurrency levels to test. Each is a number of requests in flight at once.",
    )
    request: Annotated[JsonMapping, AfterValidator(_request)] = Field(
        default_factory=dict,
        description="Fields to add to every request, such as `chat_template_kwargs`. The temperature is 0 unless it "
        "is set here. `include_reasoning` is never sent, because the reasoning is checked too.",
    )
    baseline: FilePath | None = Field(
        None,
        description="A saved result of this recipe without speculation, as `--save-baseline` writes it. Runs with "
        "`--url` and the smoke Job compare with it. Without it, the Job cannot check `min_speedup`.",
    )
    expect: Expect = Field(
        default_factory=Expect,
        description="The floors and ceilings that the server must meet. One number applies at every concurrency "
        "level, and a mapping such as `{1: 40, 16: 400}` gives a limit for each level. A limit passes when the whole "
        "95% interval of its measurement meets it.",
    )
    skip: Annotated[
        tuple[Annotated[OptionalCheck, any_case(*get_args(OptionalCheck))], ...], BeforeValidator(one_or_many)
    ] = Field(
        (),
        description="Checks to leave out: `audit`, `text`, `unchanged-output`, `known-answers`, `structured-output`, "
        "`tool-call`, `long-prompt`, `prefix-cache`, `long-beside-short`, `batching` or `decay`. Leaving out "
        "`long-prompt` also leaves out `prefix-cache` and `long-beside-short`.",
    )
    long_prompt_tokens: Annotated[Count, _at_most(2**24)] = Field(
        defaults.LONG_PROMPT_TOKENS,
        description="The prompt length of the `long-prompt` check, in tokens. If the context is shorter, about 95% of "
        "the context is used.",
    )
    tie_margin: Annotated[Positive, _at_most(3)] = Field(
        defaults.TIE_MARGIN,
        description="Two tokens whose log-probabilities differ by no more than this count as a tie, so the server may "
        "pick either one. It can be at most 3.",
    )
    stall_timeout: Positive = Field(
        defaults.STALL_TIMEOUT,
        description="The number of seconds without a token on any stream after which the server counts as hung, and "
        "the test fails.",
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
