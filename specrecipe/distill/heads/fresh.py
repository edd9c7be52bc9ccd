"""A new head for a target that has none: its config, and the tensors that training starts from."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DFLASH, DSPARK, EAGLE3, method_named
from specrecipe.distill.heads.blueprint import Blueprint, default_taps
from specrecipe.distill.heads.checkpoint import KEPT_TOKENS, OFFSETS, OUTPUT, network_of
from specrecipe.distill.kinds import ARCHITECTURES
from specrecipe.distill.response import Response
from specrecipe.distill.vocabulary import commonest_tokens
from specrecipe.facts.checkpoints.digest import digest
from specrecipe.recipe.sections.distill import NewDrafter

_WIDEST_HEAD = 128  # every attention backend takes it
_MOST_HEADS = 32
_USUAL_CONTEXT = 32768
_MARKOV_RANK = 256
_INITIAL_SPREAD = 0.02


def new_config(wanted: NewDrafter, target_config: dict[str, Any], proposal_length: int) -> dict[str, Any]:
    """In the layout of each method's authors. `target_config` is the target's config.json."""
    target = digest("the target", "its config", target_config)
    width, layers, heads, words = target.hidden_size, target.layers, target.attention_heads, target.vocab_size
    if not (width and layers and heads and words):
        raise SpecrecipeError("The target's config.json does not state its shape.", "Restore it, or download it again.")
    method, head_width = method_named(wanted.method), min(target.head_dim or width // heads, _WIDEST_HEAD)
    # The target's count suits the target's tensor parallelism, but Llama's layers need one that divides the width.
    heads = math.gcd(width, _MOST_HEADS) if width % heads else heads
    taps = sorted({min(max(tap, 1), layers) for tap in default_taps(layers)})
    config = {
        "architectures": [ARCHITECTURES[method][0]],
        "model_type": "qwen3" if method.in_blocks else "llama",
        "dtype": "float32",
        "num_hidden_layers": wanted.layers,
        "hidden_size": width,
        "intermediate_size": wanted.intermediate_size or 3 * width,
        "hidden_act": "silu",
        "num_attention_heads": heads,
        "num_key_value_heads": math.gcd(heads, target.kv_heads or heads),
        "head_dim": head_width,
        "max_position_embeddings": target.context_length or _USUAL_CONTEXT,
        "rope_theta": 1_000_000,
        "rms_norm_eps": 1e-6,
        "vocab_size": words,
        "draft_vocab_size": min(wanted.vocabulary, words),
        "tie_word_embeddings": False,
    }
    # Any token can be the mask, since its embedding only has to stay the same.
    block = {"mask_token_id": words - 1, "target_layer_ids": [tap - 1 for tap in taps]}
    own: dict[Any, dict[str, Any]] = {
        DFLASH: {"block_size": proposal_length + 1, "dflash_config": block},
        DSPARK: {"block_size": proposal_length, "markov_rank": _MARKOV_RANK, **block},
        EAGLE3: {
            "eagle_aux_hidden_state_layer_ids": taps,
            "num_aux_hidden_states": len(taps),
            **dict.fromkeys(("fc_norm", "norm_before_residual", "norm_output"), True),
        },
    }
    return config | {"num_target_layers": layers} | own[method]


@torch.no_grad()
def new_tensors(
    blueprint: Blueprint, target: PreTrainedModel, responses: Sequence[Response], seed: int
) -> dict[str, Tensor]:
    chance = torch.Generator().manual_seed(seed)
    tensors = network_of(blueprint).state_dict()
    for tensor in tensors.values():
        if tensor.dim() == 2:
            tensor.normal_(std=_INITIAL_SPREAD, generator=chance)
    output = target.get_output_embeddings().weight  # type: ignore[no-untyped-call]
    if blueprint.draft_vocabulary == len(output):
        return tensors
    kept = commonest_tokens(responses, blueprint.draft_vocabulary, len(output))
    return tensors | {
        OUTPUT: output[kept.to(output.device)].cpu(),
        OFFSETS: kept - torch.arange(len(kept)),
        KEPT_TOKENS: torch.isin(torch.arange(len(output)), kept),
    }
