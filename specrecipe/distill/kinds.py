"""Which drafters distill trains, how by default, and where to send the others."""

from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DFLASH, DRAFT_MODEL, DSPARK, EAGLE, EAGLE3, MTP, Method, method_named
from specrecipe.plan import Plan
from specrecipe.recipe.sections.distill import HEAD_METHODS, Distill

QWEN_EAGLE = ("Eagle3Qwen3ForCausalLM", "Qwen3ForCausalLM")
_LLAMA_EAGLE = ("LlamaForCausalLMEagle3", "Eagle3LlamaForCausalLM", "LlamaForCausalLM", "Eagle3MiniMaxM2ForCausalLM")
ARCHITECTURES = {DFLASH: ("DFlashDraftModel",), DSPARK: ("Qwen3DSparkModel",), EAGLE3: _LLAMA_EAGLE + QWEN_EAGLE}
_SPECULATORS = "vLLM's speculators (https://github.com/vllm-project/speculators)"
_TORCHSPEC = "TorchSpec (https://github.com/lightseekorg/TorchSpec)"
_START_ANEW = f"To train a new drafter for this target, set distill.new_drafter.method to {' or '.join(HEAD_METHODS)}."
_TRAINERS = {
    MTP: f"The MTP heads of Qwen models can be trained with {_SPECULATORS}. We know no tool for the others.",
    EAGLE: "Train it with its authors' code (https://github.com/SafeAILab/EAGLE).",
}
_FOR_A_HEAD: dict[str, Any] = {"objective": "specopd", "anchors": 128}
# Survival has almost no gradient until a drafter's first tokens are sometimes right.
_FOR_A_NEW_HEAD: dict[str, Any] = {"objective": "offline", "anchors": 128, "learning_rate": 5e-4, "epochs": 6}
_USUAL_LENGTH = 3


def check_variant(name: str, method: Method, variant: str, has_mla: bool) -> None:
    """`variant` is the type of a speculators checkpoint, or else its architecture. It is empty if unknown."""
    if has_mla:
        raise SpecrecipeError(
            f"The drafter {name} cannot be trained, because it uses MLA attention.",
            f"Train it with {_TORCHSPEC}. {_START_ANEW}",
        )
    if variant not in ("", method.name, *ARCHITECTURES[method]):
        raise SpecrecipeError(
            f"The drafter {name} cannot be trained: {variant} is not a kind of {method} that distill builds.",
            f"Train it with {_SPECULATORS}. {_START_ANEW}",
        )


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
    if method in ARCHITECTURES and (facts := speculator.drafter.facts):
        variant = facts.speculators_type or "".join(facts.architectures[:1])
        check_variant(speculator.drafter.name, method, variant, facts.mla_width is not None)
    return method


def length_to_train(plan: Plan) -> int:
    new = plan.recipe.distill.new_drafter
    return (new and new.proposal_length) or plan.speculator.length or _USUAL_LENGTH


def longest_response(plan: Plan) -> int:
    tokens, length = plan.recipe.distill.max_tokens or plan.smoke.max_tokens, length_to_train(plan)
    if tokens <= length:
        raise SpecrecipeError(
            f"A response of {tokens} tokens has no room for a proposal of {length}.", "Raise distill.max_tokens."
        )
    return tokens


def settings_of(plan: Plan) -> Distill:
    """The recipe's section, with the defaults of its kind of drafter."""
    written = plan.recipe.distill
    defaults = _FOR_A_NEW_HEAD if written.new_drafter else {} if plan.speculator.method is DRAFT_MODEL else _FOR_A_HEAD
    return written.model_copy(update={key: defaults[key] for key in defaults.keys() - written.model_fields_set})
