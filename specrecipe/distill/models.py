"""Loading checkpoints, refusing those that the method cannot train with, and saving the result."""

import os
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.distill.heads.blueprint import Blueprint
from specrecipe.distill.ranks import is_launched
from specrecipe.distill.response import Response
from specrecipe.distill.sources import CheckpointFiles, config_of, first_line
from specrecipe.distill.teacher import Teacher, is_recurrent
from specrecipe.distill.vocabulary import Vocabulary
from specrecipe.facts.checkpoints.layers import FULL, LINEAR, SLIDING

_DTYPE_NAMES = {
    "float32": torch.float32,
    "float": torch.float32,
    "float16": torch.float16,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
}
_LOADABLE = "distill needs safetensors weights of a language model that transformers runs without remote code."
_QUANTIZED = "Install what transformers needs for this quantization, or name the checkpoint that it was made from."
_MASKABLE = "distill needs layers of full or sliding-window attention. A target may have linear attention too."


def choose_device(name: str | None) -> torch.device:
    """PyTorch calls a ROCm GPU cuda, too. Under torchrun, each rank takes a GPU of its own."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if is_launched() and name.startswith("cuda"):
        if name != "cuda":
            raise UsageError(f"Every rank would use {name}.", "Leave --device out, and set HIP_VISIBLE_DEVICES.")
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"PyTorch cannot use the device {name}: {first_line(error)}",
            "Write cpu, cuda or cuda:N. An AMD GPU is also called cuda, and needs PyTorch's ROCm build.",
        ) from error
    return device


def read_config(source: CheckpointFiles) -> PreTrainedConfig:
    try:
        config: PreTrainedConfig = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError) as error:
        raise SpecrecipeError(f"Cannot read the config of {source.name}: {first_line(error)}", _LOADABLE) from error
    if others := set(getattr(config.get_text_config(), "layer_types", None) or ()) - {FULL, SLIDING, LINEAR}:
        raise SpecrecipeError(
            f"{source.name} has {', '.join(sorted(others))} layers, in which a mask cannot keep branches apart.",
            _MASKABLE,
        )
    return config


def check_pair(target: PreTrainedConfig, drafter: PreTrainedConfig) -> None:
    if is_recurrent(drafter):
        raise SpecrecipeError(f"The drafter has {LINEAR} layers, which a mask cannot keep apart.", _MASKABLE)
    _check_vocabulary(target.get_text_config().vocab_size, drafter.get_text_config().vocab_size)
    if getattr(drafter, "quantization_config", None):
        raise SpecrecipeError("A quantized drafter cannot be trained.", "Name the checkpoint that it was made from.")
    if drafter.get_text_config() is not drafter:
        raise SpecrecipeError("A multimodal drafter is not supported.", "Name a text-only drafter.")


def check_head(target: PreTrainedConfig, head: Blueprint) -> None:
    """`target` is the config of the target's language model."""
    remedy = "Name a drafter that was made for this target."
    _check_vocabulary(target.vocab_size, max(head.layer_config["vocab_size"], head.draft_vocabulary))
    if head.target_width != target.hidden_size:
        message = f"The drafter reads states of width {head.target_width}, and the target's have {target.hidden_size}."
        raise SpecrecipeError(message, remedy)
    if len(set(head.taps) & set(range(target.num_hidden_layers + 1))) < len(head.taps):
        layers = ", ".join(map(str, head.taps))
        raise SpecrecipeError(f"The drafter reads layers {layers} of a target with {target.num_hidden_layers}.", remedy)
    if (head.mask_token or 0) >= target.vocab_size:
        raise SpecrecipeError(f"The drafter's mask token {head.mask_token} is not in the vocabulary.", remedy)


def _check_vocabulary(target: int, drafter: int) -> None:
    if target != drafter:
        raise SpecrecipeError(
            f"The target's vocabulary has {target} tokens and the drafter's {drafter}.",
            "Choose a drafter with the target's vocabulary.",
        )


def serving_dtype(flag: object, target: PreTrainedConfig) -> torch.dtype:
    """vLLM runs the drafter in the target's dtype, and under `auto` takes float32 down to 16 bits."""
    automatic = torch.float16 if target.dtype == torch.float16 else torch.bfloat16
    return _DTYPE_NAMES.get(str(flag), automatic)


def load_model(source: CheckpointFiles, device: torch.device, dtype: torch.dtype) -> PreTrainedModel:
    load: Any = AutoModelForCausalLM.from_pretrained
    try:
        model, loading = load(
            source.folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    # Each weight format and quantizer raises errors of its own.
    except Exception as error:
        remedy = _QUANTIZED if config_of(source).get("quantization_config") else _LOADABLE
        raise SpecrecipeError(f"Cannot load {source.name}: {first_line(error)}", remedy) from error
    if missing := sorted(loading["missing_keys"]):
        raise SpecrecipeError(f"{source.name} lacks {len(missing)} weights, such as {missing[0]}.", _LOADABLE)
    loaded: PreTrainedModel = model.to(device)
    _check_branches_stay_apart(source, loaded)
    return loaded


@torch.no_grad()
def _check_branches_stay_apart(source: CheckpointFiles, model: PreTrainedModel) -> None:
    """Run the model, because its config does not reveal every kind of layer that ignores an attention mask."""
    response = Response((1, 2, 3), (4, 5, 6, 7, 8, 9))
    anchors, drafts = torch.tensor([3, 7]), torch.tensor([[9, 1, 2], [2, 9, 1]])
    try:
        lone_branches = ([1, 2, 3, 4, 9, 1], [1, 2, 3, 4, 5, 6, 7, 8, 2, 9])
        alone = torch.stack([model(torch.tensor([row], device=model.device)).logits[0, -3:] for row in lone_branches])
        together = Teacher(model, (), Vocabulary()).fork(response, anchors).score(drafts)
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise SpecrecipeError(
            f"{source.name} does not run under a branch mask: {first_line(error)}", _MASKABLE
        ) from error
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.2  # 16-bit rounding alone gives about 0.02
    if (together.float() - alone.float()).norm() > tolerance * alone.float().norm():
        raise SpecrecipeError(f"{source.name} gives other logits under a branch mask than it gives alone.", _MASKABLE)
