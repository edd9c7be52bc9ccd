"""What a distillation achieved: saved beside the weights, and put in words."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from specrecipe.base.intervals import Estimate
from specrecipe.base.methods import DRAFT_MODEL
from specrecipe.distill.acceptance import Tally, accepted_length, gain

FILE_NAME = "distill.json"
_LOW_COVERAGE = 0.9


class Scores(BaseModel):
    """Accepted lengths on responses that were not trained on."""

    model_config = ConfigDict(frozen=True)

    held_out_responses: int
    before: Estimate
    after: Estimate
    gain: Estimate
    lookup: Estimate | None = None
    lead_over_lookup: Estimate | None = None

    def rows(self) -> list[str]:
        rows = [
            f"  before   {_with_interval(self.before)}",
            f"  after    {_with_interval(self.after)}",
            f"  change  {_with_interval(self.gain, '+')}",
        ]
        lookup = [f"  ngram    {_with_interval(self.lookup)}, by prompt lookup with no drafter"] if self.lookup else []
        return rows + lookup


def scores_of(before: Sequence[Tally], after: Sequence[Tally], lookup: Sequence[Tally]) -> Scores:
    return Scores(
        held_out_responses=len(after),
        before=accepted_length(before),
        after=accepted_length(after),
        gain=gain(before, after),
        lookup=accepted_length(lookup),
        lead_over_lookup=gain(lookup, after),
    )


class Outcome(Scores):
    """Its own scores are those on the user's held-out prompts."""

    format: Literal[1] = 1
    target: str
    drafter: str
    method: str = DRAFT_MODEL.name
    proposal_length: int
    settings: dict[str, Any]
    device: str
    ranks: int = 1
    training_responses: int
    steps: int
    supervised_tokens: int
    training_seconds: float
    vocabulary_coverage: float = 1.0
    general: Scores | None = None
    lookup_is_safe: bool = True  # it is reported to corrupt the output of a target with linear attention

    @property
    def loses_to_lookup(self) -> bool:
        return self.lookup_is_safe and self.lead_over_lookup is not None and self.lead_over_lookup.high < 0

    @property
    def better(self) -> bool:
        return self.gain.low > 0

    @property
    def worth_serving(self) -> bool:
        return self.better and not self.loses_to_lookup

    @property
    def passed(self) -> bool:
        """This decides the exit code. For a standalone drafter, prompt lookup does not count, as released."""
        return self.better if self.method == DRAFT_MODEL.name else self.worth_serving

    def table(self) -> str:
        speed = self.supervised_tokens / self.training_seconds
        where = self.device if self.ranks == 1 else f"{self.ranks} ranks"
        lines = [
            f"Trained {self.drafter} for {self.target} ({self.settings['objective']}): {self.steps} steps on "
            f"{self.training_responses} responses, {speed:,.0f} supervised tokens/s on {where}.",
            "",
            f"Accepted length at K = {self.proposal_length} on {self.held_out_responses} held-out responses, "
            "with 95% intervals:",
            *self.rows(),
        ]
        if self.general:
            lines += ["", f"On {self.general.held_out_responses} responses of the general workload:"]
            lines += self.general.rows()
        return "\n".join(lines)

    def verdict(self) -> str:
        return " ".join([self._on_the_change(), *self._reservations()])

    def _on_the_change(self) -> str:
        if self.settings.get("new_drafter"):
            if self.better:
                return f"The new drafter reached an accepted length of {self.after.value:.2f}."
            return "The new drafter learned nothing. Try more prompts, more distill.epochs or another learning rate."
        if self.better:
            return f"The drafter got better, by {self.gain.value / self.before.value:.1%}."
        if self.gain.high < 0:
            return "The drafter got worse. Keep the original, or try a lower distill.learning_rate."
        return (
            "The drafter got no better: the change is within the noise. Keep the original, or try more prompts, "
            "more distill.epochs or another distill.learning_rate."
        )

    def _reservations(self) -> list[str]:
        said = []
        if not self.lookup_is_safe:
            said.append("Do not use prompt lookup instead: it is reported to corrupt this kind of target's output.")
        elif self.loses_to_lookup:
            said.append("Prompt lookup beats it on your prompts, and needs no drafter.")
        elif self.lead_over_lookup and self.lead_over_lookup.low <= 0:
            said.append("It is not clearly ahead of prompt lookup, which costs less to run.")
        if self.general and self.general.gain.high < 0:
            loss = -self.general.gain.value / self.general.before.value
            said.append(f"It lost {loss:.1%} on the general workload, so serve it only for traffic like yours.")
        if self.vocabulary_coverage < _LOW_COVERAGE:
            said.append(
                f"Its vocabulary holds only {self.vocabulary_coverage:.0%} of the held-out tokens, and it can propose "
                "no others. distill.new_drafter chooses a vocabulary from your responses."
            )
        return said


def _with_interval(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.2f}  ({estimate.low:{sign}.2f} to {estimate.high:{sign}.2f})"
