"""Whether the drafter was made for this target, and for this length and context."""

from collections.abc import Iterator

from specrecipe.base.methods import (
    DRAFT_MODEL,
)
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.features import Feature
from specrecipe.facts.published import STUDY_URL
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import CONTEXT, DRAFTER, LENGTH, Subject

SPEC_DECODE = "vllm/v1/worker/gpu/spec_decode"
LONGEST_SERIAL_PROPOSAL = 16


def _another_drafter(target: Checkpoint) -> str:
    return f"Name a drafter that was trained for {target.borrowed_from or target.model}."


@rule(
    "drafter-width",
    "error",
    "The drafter expects hidden states of another width.",
    source="qwen3_dflash.py, llama_eagle3.py and gemma4_mtp.py in vllm/model_executor/models/",
)
def drafter_width(subject: Subject) -> Iterator[Fault]:
    """The drafter was made for another model, often another size in the same family. vLLM loads both checkpoints and
    then fails in a matrix multiplication.
    """
    target, drafter = subject.target, subject.drafter
    if target and drafter and subject.method.reads_hidden_states:
        expected = drafter.target_hidden_size or (drafter.hidden_size if drafter.mtp_layers else None)
        if expected and target.hidden_size and expected != target.hidden_size:
            message = (
                f"{drafter.model} expects a hidden size of {expected}, but {target.model} has {target.hidden_size}."
            )
            yield Fault(DRAFTER, message, _another_drafter(target))


@rule(
    "drafter-vocabulary",
    "error",
    "The drafter and the target have different vocabularies.",
    source="verify_equal_vocab_size_if_draft_model in vllm/config/speculative.py",
)
def drafter_vocabulary(subject: Subject) -> Iterator[Fault]:
    """vLLM compares the vocabularies only for `draft_model`. With any other method the server starts, and the drafter
    receives token ids that mean something else to it or are outside its vocabulary. A smaller `draft_vocab_size` is
    fine.
    """
    target, drafter = subject.target, subject.drafter
    if not (target and drafter and target.vocab_size and drafter.vocab_size) or target.vocab_size == drafter.vocab_size:
        return
    adds_mask_row = drafter.vocab_size > (drafter.mask_token or 0) >= target.vocab_size == drafter.draft_vocab_size
    if not adds_mask_row and not subject.option_on("use_heterogeneous_vocab"):
        yield Fault(
            DRAFTER,
            f"{drafter.model} has a vocabulary of {drafter.vocab_size:,} tokens, but {target.model} has "
            f"{target.vocab_size:,}.",
            "Name a drafter with the same vocab_size, padding included."
            if subject.method is DRAFT_MODEL
            else _another_drafter(target),
        )


@rule(
    "drafter-layers",
    "error",
    "The drafter was made for a target with another number of layers.",
    source=f"{SPEC_DECODE}/eagle/eagle3_utils.py",
)
def drafter_layers(subject: Subject) -> Iterator[Fault]:
    """If the drafter reads a layer that the target does not have, the first forward pass fails. If the drafter's config
    declares a target with another number of layers, it was trained for another model, and vLLM does not notice.
    """
    target, drafter = subject.target, subject.drafter
    if not (target and drafter and target.layers and drafter.drafter_format):
        return
    deepest = max(drafter.tapped_layers or (0,))
    if deepest > target.layers:
        message = f"{drafter.model} reads the output of layer {deepest}, but {target.model} has {target.layers} layers."
        yield Fault(DRAFTER, message, _another_drafter(target))
    # Some trainers use this key for the number of layers that are read, which is less than the deepest of them.
    elif drafter.target_layers and 0 < deepest <= drafter.target_layers != target.layers:
        message = (
            f"{drafter.model} was trained for a target with {drafter.target_layers} layers, but {target.model} has "
            f"{target.layers}."
        )
        yield Fault(DRAFTER, message, _another_drafter(target))


@rule(
    "assistant-mismatch",
    "error",
    "The Gemma 4 assistant cannot read this target's cache.",
    source=f"_setup_gemma4_kv_sharing in {SPEC_DECODE}/gemma4/speculator.py",
)
def assistant_mismatch(subject: Subject) -> Iterator[Fault]:
    """A Gemma 4 assistant has no KV cache. It reads the keys and values of the target, so the number and size of their
    KV heads must match. With a target from another family that has the same hidden size, vLLM starts without an error.
    """
    target, drafter = subject.target, subject.drafter
    if not (target and drafter and drafter.is_assistant):
        return
    if target.model_type and "gemma" not in target.model_type + (target.text_model_type or ""):
        message = f"{drafter.model} is a Gemma 4 assistant, and {target.model} is a {target.model_type}."
        yield Fault(DRAFTER, message, _another_drafter(target))
        return
    for field in ("kv_heads", "head_dim", "global_kv_heads", "global_head_dim"):
        ours, theirs = getattr(drafter, field), getattr(target, field)
        if ours and theirs and ours != theirs:
            yield Fault(
                DRAFTER, f"The assistant's {field} is {ours}, and the target's is {theirs}.", _another_drafter(target)
            )
            return


@rule(
    "length-past-block",
    "warning",
    "The proposal is longer than the block that the drafter was trained on.",
    source=f"{SPEC_DECODE}/dflash/config.py and vllm/model_executor/models/qwen3_dspine.py",
)
def length_past_block(subject: Subject) -> Iterator[Fault]:
    """vLLM does not compare the proposal length with the block size that the drafter was trained on. Each position
    beyond the block must still be verified, and is seldom accepted. DSpine and Qwen3-Omni DSpark drafters accept only
    the length that they were trained for, so for them any other length is an error.
    """
    head = subject.drafting_checkpoint
    if not subject.method.in_blocks or not head or not (trained := head.trained_length):
        return
    is_exact = head.architecture in ("DSpineDraftModel", "Qwen3OmniDSparkModel") or head.speculators_type == "dspine"
    if is_exact and subject.length != trained:
        message = f"{head.model} drafts exactly {trained} tokens, not {subject.length}."
        yield Fault(LENGTH, message, f"Set proposal_length to {trained}.", "error")
    elif subject.length > trained:
        message = f"{head.model} was trained to draft {trained} tokens, not {subject.length}."
        yield Fault(LENGTH, message, f"Lower proposal_length to {trained} or less.")


@rule(
    "long-proposal",
    "warning",
    "The proposal is very long for a drafter that generates one token at a time.",
    source=STUDY_URL,
)
def long_proposal(subject: Subject) -> Iterator[Fault]:
    """Each drafted token costs one pass of the drafter and one position to verify, and it is accepted only if all the
    tokens before it were. In the study by AMD and Embedded LLM, such drafters did best at 4 to 7 tokens, and none was
    tried with more than 7.
    """
    is_serial = subject.method.loads_weights and not subject.method.in_blocks
    if is_serial and subject.length > LONGEST_SERIAL_PROPOSAL and not subject.option_on("parallel_drafting"):
        message = f"{subject.method} will run its drafter {subject.length} times in every step."
        yield Fault(LENGTH, message, "Start from 3 to 5, and let `specrecipe tune` find the best length.")


@rule(
    "drafter-context",
    "error",
    "The drafter supports a shorter context than the server.",
    source="_limit_max_model_len_to_draft in vllm/config/vllm.py",
    by_release=True,
)
def drafter_context(subject: Subject) -> Iterator[Fault]:
    """From 0.33, vLLM reduces the context of the whole server to what the drafter supports, logs one line, and then
    refuses longer requests. This is a warning if the recipe sets no context length. It is also a warning before 0.33,
    where a longer request gets no drafts, or reads past the end of the drafter's rotary cache and stops the engine.
    """
    limit, context = subject.plan.context.drafter_limit, subject.context
    if not limit or not context or limit >= context:
        return
    remedy = f"Set target.max_model_len to {limit} or less, or name a drafter with a longer context."
    stated = subject.plan.stated_context
    if subject.has(Feature.DRAFTER_CUTS_CONTEXT):
        message = f"The drafter will cut the server's context from {context:,} tokens to {limit:,}."
        yield Fault(CONTEXT if stated else DRAFTER, message, remedy, None if stated else "warning")
    else:
        message = (
            f"The drafter covers {limit:,} of the server's {context:,} tokens. "
            f"In {subject.vllm} a longer request gets no drafts, or stops the engine."
        )
        yield Fault(DRAFTER, message, remedy, "warning")
