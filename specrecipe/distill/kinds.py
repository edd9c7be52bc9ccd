"""Which drafters distill trains, how by default, and where to send the others."""

from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DRAFT_MODEL, EAGLE, MTP, Method, method_named
from specrecipe.plan import Plan
from specrecipe.recipe.sections.distill import HEAD_METHODS, Distill

SPECULATORS = "vLLM's speculators (https://github.com/vllm-project/speculators)"
TORCHSPEC = "TorchSpec (https://github.com/lightseekorg/TorchSpec)"
_START_ANEW = f"To train a new drafter for this target, set distill.new_drafter.method to {' or '.join(HEAD_METHODS)}."
_TRAINERS = {
    MTP: f"The MTP heads of Qwen models can be trained with {SPECULATORS}. We know no tool for the others.",
    EAGLE: "Train it with its authors' code (https://github.com/SafeAILab/EAGLE).",
}
_FOR_A_HEAD: dict[str, Any] = {"objective": "specopd", "anchors": 128}
# Survival has almost no gradient until a drafter's first tokens are sometimes right.
_FOR_A_NEW_HEAD: dict[str, Any] = {"objective": "offline", "anchors": 128, "learning_rate": 5e-4, "epochs": 6}
_USUAL_LENGTH = 3


def train_it_with(tool: str) -> str:
    return f"Train it with {tool}. {_START_ANEW}"


def method_to_train(plan: Plan) -> Method:
    speculator, new = plan.speculator, plan.recipe.distill.new_drafter
    method = speculator.method
    if new:
        return method_named(new.method)
    if not method.loads_weights and speculator.drafter is None:
        raise SpecrecipeError(f"Method {method} is not supported: it has no drafter to train.", _START_ANEW)
    if method.name not in (*HEAD_METHODS, DRAFT_MODEL.name):
        raise SpecrecipeError(
            f"Method {method} is not supported: distill trains {', '.join(HEAD_METHODS)} and {DRAFT_MODEL} drafters.",
            f"{_TRAINERS.get(method, 'Train it with the tool that made it.')} {_START_ANEW}",
        )
    if speculator.drafter is None or "subfolder" in speculator.options:
        raise SpecrecipeError(f"A {method} drafter inside another checkpoint is not supported.", _START_ANEW)
    return method


def length_to_train(plan: Plan) -> int:
    new = plan.recipe.distill.new_drafter
    return (new and new.proposal_length) or plan.speculator.length or _USUAL_LENGTH


def settings_of(plan: Plan) -> Distill:
    """The recipe's section, with the defaults of its kind of drafter."""
    written = plan.recipe.distill
    defaults = _FOR_A_NEW_HEAD if written.new_drafter else {} if plan.speculator.method is DRAFT_MODEL else _FOR_A_HEAD
    return written.model_copy(update={key: defaults[key] for key in defaults.keys() - written.model_fields_set})
