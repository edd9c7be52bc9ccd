"""What `observe` found, as it is saved."""

from typing import Final, Literal

from specrecipe.base.record import Record

OBSERVATION_FORMAT: Final = 1


class ObservedFigures(Record):
    """A figure is None if the counters do not give it."""

    proposal_length: int | None = None
    drafts: int | None = None
    accepted_length: float | None = None
    acceptance_by_position: list[float] | None = None
    mean_draft_length: float | None = None
    drafting_share: float | None = None
    batch_size: float | None = None
    step_time_ms: float | None = None


class LengthAdvice(Record):
    shorten_to: int | None = None
    longer_to_try: int | None = None
    advice: str


class ObservedGroup(LengthAdvice, ObservedFigures):
    """The replicas of one model at one proposal length, together."""

    model: str | None = None


class ObservedReplica(ObservedFigures):
    name: str
    model: str | None = None
    since_start: bool
    stands_out: bool
    reasons: list[str]


class Observation(ObservedGroup):
    """The top-level figures and advice are those of the main group. They are empty if several groups speculate."""

    observation_format: Literal[1] = OBSERVATION_FORMAT
    method: str | None = None
    groups: list[ObservedGroup]
    replicas: list[ObservedReplica]
    notes: list[str]
