"""Round float32 weights to the served dtype, so that the measured drafter is the one that will be served."""

import torch

_BITS_BELOW_BFLOAT16 = 2**16


@torch.no_grad()
def round_to_nearest(weights: torch.nn.Module, dtype: torch.dtype) -> None:
    for parameter in weights.parameters():
        parameter.copy_(parameter.to(dtype))


@torch.no_grad()
def round_keeping_updates(weights: torch.nn.Module, dtype: torch.dtype, seed: int) -> None:
    """Most updates are smaller than bfloat16's spacing, so the nearest value is the untrained one.

    Rounding up with the chance of the remainder keeps them on average.
    """
    if dtype != torch.bfloat16:
        round_to_nearest(weights, dtype)
        return
    for number, parameter in enumerate(weights.parameters()):
        bits = parameter.view(torch.int32)
        chance = torch.Generator(parameter.device).manual_seed(seed + number)
        bits += torch.empty_like(bits).random_(_BITS_BELOW_BFLOAT16, generator=chance)
        bits &= -_BITS_BELOW_BFLOAT16
