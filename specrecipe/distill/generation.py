"""The target writes answers in this process, a batch at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from specrecipe.distill.response import Response

# vLLM takes these from the request, else from the target's generation_config.json, else from here.
SAMPLING_DEFAULTS = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
}


def generate(
    target: PreTrainedModel,
    prompts: Sequence[Sequence[int]],
    max_tokens: int,
    request: Mapping[str, Any],
) -> list[Response]:
    """Answer templated prompts, sampling as vLLM would for a request with these fields."""
    width = max(map(len, prompts))
    padded = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    present = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    model: Any = target
    stops = [] if request.get("ignore_eos") else _stop_tokens(model.generation_config)
    rows = model.generate(
        input_ids=torch.tensor(padded, device=target.device),
        attention_mask=torch.tensor(present, device=target.device),
        max_new_tokens=max_tokens,
        eos_token_id=stops or None,
        pad_token_id=0,
        **_sampling(model.generation_config, request),
    )
    return [
        Response(tuple(prompt), _until_stop(row, stops))
        for prompt, row in zip(prompts, rows[:, width:].tolist(), strict=True)
    ]


def _sampling(config: GenerationConfig, request: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {}
    for name, default in SAMPLING_DEFAULTS.items():
        offers = (request.get(name), getattr(config, name, None), default)
        chosen[name] = type(default)(next(offer for offer in offers if offer is not None))
    if chosen["temperature"] == 0:
        return {"do_sample": False, "repetition_penalty": chosen["repetition_penalty"]}
    return {**chosen, "do_sample": True, "top_k": max(0, chosen["top_k"])}


def _stop_tokens(config: GenerationConfig) -> list[int]:
    stops = config.eos_token_id
    return [stops] if isinstance(stops, int) else list(stops or [])


def _until_stop(tokens: list[int], stops: list[int]) -> tuple[int, ...]:
    end = next((place for place, token in enumerate(tokens) if token in stops), len(tokens))
    return tuple(tokens[: end + 1])
