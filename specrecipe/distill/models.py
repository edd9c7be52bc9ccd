"""Loading checkpoints, refusing those that the method cannot train with, and saving the result."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.distill.branches import score_branches
from specrecipe.distill.decoder import Decoder
from specrecipe.distill.response import Response
from specrecipe.distill.sources import COMPANIONS, CheckpointFiles, first_line

_MASKABLE_LAYERS = {"full_attention", "sliding_attention"}
_DTYPE_NAMES = {
    "float32": torch.float32,
    "float": torch.float32,
    "float16": torch.float16,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
}
_LOADABLE = "distill needs safetensors weights of a language model that transformers runs without remote code."
_MASKABLE = "Use a target and a drafter whose layers are all full or sliding-window attention."


def choose_device(name: str | None) -> torch.device:
    """PyTorch calls a ROCm GPU cuda, too."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"PyTorch cannot use the device {name or 'cuda'}: {first_line(error)}",
            "Write cpu, cuda or cuda:N. An AMD GPU is also called cuda, and needs PyTorch's ROCm build.",
        ) from error
    return device


def read_config(source: CheckpointFiles) -> PreTrainedConfig:
    try:
        config: PreTrainedConfig = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError) as error:
        raise SpecrecipeError(f"Cannot read the config of {source.name}: {first_line(error)}", _LOADABLE) from error
    if others := set(getattr(config.get_text_config(), "layer_types", None) or ()) - _MASKABLE_LAYERS:
        raise SpecrecipeError(
            f"{source.name} has {', '.join(sorted(others))} layers, in which a mask cannot keep branches apart.",
            _MASKABLE,
        )
    return config


def check_pair(target: PreTrainedConfig, drafter: PreTrainedConfig) -> None:
    sizes = [config.get_text_config().vocab_size for config in (target, drafter)]
    if sizes[0] != sizes[1]:
        raise SpecrecipeError(
            f"The target's vocabulary has {sizes[0]} tokens and the drafter's {sizes[1]}.",
            "Choose a drafter with the target's vocabulary.",
        )
    if getattr(drafter, "quantization_config", None):
        raise SpecrecipeError("A quantized drafter cannot be trained.", "Name the checkpoint that it was made from.")
    if drafter.get_text_config() is not drafter:
        raise SpecrecipeError("A multimodal drafter is not supported.", "Name a text-only drafter.")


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
        raise SpecrecipeError(f"Cannot load {source.name}: {first_line(error)}", _LOADABLE) from error
    if missing := sorted(loading["missing_keys"]):
        raise SpecrecipeError(f"{source.name} lacks {len(missing)} weights, such as {missing[0]}.", _LOADABLE)
    loaded: PreTrainedModel = model.to(device)
    _check_branches_stay_apart(source, loaded)
    return loaded


def save_drafter(model: PreTrainedModel, original: CheckpointFiles, dtype: torch.dtype, folder: Path) -> None:
    """New weights, with the original's other files: a config rewritten here could mislead an older vLLM."""
    torch.nn.Module.to(model, dtype)
    model.save_pretrained(folder)
    for pattern in COMPANIONS:
        for file in original.folder.glob(pattern):
            if file.is_file() and not file.name.endswith(".index.json"):
                shutil.copyfile(file, folder / file.name)
    config = json.loads((folder / "config.json").read_bytes())
    config.update((key, str(dtype).removeprefix("torch.")) for key in ("dtype", "torch_dtype") if key in config)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    # safetensors leaves its files to their owner alone, and the pod runs as another user.
    for file in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", file)


@torch.no_grad()
def _check_branches_stay_apart(source: CheckpointFiles, model: PreTrainedModel) -> None:
    """Try it, since a config does not reveal every recurrence or position scheme that defeats a mask."""
    response = Response((1, 2, 3), (4, 5, 6, 7, 8, 9))
    anchors, drafts = torch.tensor([3, 7]), torch.tensor([[9, 1, 2], [2, 9, 1]])
    try:
        alone = model(torch.tensor([[1, 2, 3, 4, 9, 1]], device=model.device)).logits[0, -3:].float()
        together = score_branches(Decoder(model), response, anchors, drafts)[0].float()
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise SpecrecipeError(
            f"{source.name} does not run under a branch mask: {first_line(error)}", _MASKABLE
        ) from error
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.2  # 16-bit rounding alone gives about 0.02
    if (together - alone).norm() > tolerance * alone.norm():
        raise SpecrecipeError(f"{source.name} gives other logits under a branch mask than it gives alone.", _MASKABLE)
