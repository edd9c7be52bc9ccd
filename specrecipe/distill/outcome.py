"""What a distillation achieved: saved beside the weights, and put in words."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from specrecipe.base.intervals import Estimate

FILE_NAME = "distill.json"


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    target: str
    drafter: str
    proposal_length: int
    settings: dict[str, Any]
    device: str
    training_responses: int
    held_out_responses: int
    steps: int
    supervised_tokens: int
    training_seconds: float
    before: Estimate
    after: Estimate
    gain: Estimate

    @property
    def better(self) -> bool:
        return self.gain.low > 0

    def table(self) -> str:
        speed = self.supervised_tokens / self.training_seconds
        return "\n".join(
            [
                f"Trained {self.drafter} for {self.target} ({self.settings['objective']}): {self.steps} steps on "
                f"{self.training_responses} responses, {speed:,.0f} supervised tokens/s on {self.device}.",
                "",
                f"Accepted length at K = {self.proposal_length} on {self.held_out_responses} held-out responses, "
                "with 95% intervals:",
                f"  before   {self.before.value:.2f}  ({self.before.low:.2f} to {self.before.high:.2f})",
                f"  after    {self.after.value:.2f}  ({self.after.low:.2f} to {self.after.high:.2f})",
                f"  change  {self.gain.value:+.2f}  ({self.gain.low:+.2f} to {self.gain.high:+.2f})",
            ]
        )

    def verdict(self) -> str:
        if self.better:
            return f"The drafter got better, by {self.gain.value / self.before.value:.1%}."
        if self.gain.high < 0:
            return "The drafter got worse. Keep the original, or try a lower distill.learning_rate."
        return (
            "The drafter got no better than chance explains. Keep the original, or try more prompts, "
            "more distill.epochs or another distill.learning_rate."
        )
