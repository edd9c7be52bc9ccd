"""The decoder layer that all three heads are made of. Its names are those of the checkpoints' tensors."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding, rotate_half

from specrecipe.distill.decoder import Nodes, branch_mask
from specrecipe.distill.heads.blueprint import Blueprint


@dataclass(frozen=True)
class Keys:
    """One layer's KV cache."""

    nodes: Nodes
    keys: Tensor  # heads x nodes x width
    values: Tensor

    def __add__(self, other: "Keys") -> "Keys":
        return Keys(
            self.nodes + other.nodes, torch.cat([self.keys, other.keys], 1), torch.cat([self.values, other.values], 1)
        )


class RootMeanSquareNorm(nn.RMSNorm):
    """Computes in float32, also under autocast."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.float())


def norm(config: Any, width: int | None = None) -> nn.Module:
    return RootMeanSquareNorm(width or config.hidden_size, eps=config.rms_norm_eps)


class HeadAttention(nn.Module):
    def __init__(self, blueprint: Blueprint, config: Any, layer: int, input_width: int) -> None:
        super().__init__()
        self._reach, self._width = blueprint.reach(layer), config.head_dim
        queries, keys = config.num_attention_heads * self._width, config.num_key_value_heads * self._width
        self.q_proj = nn.Linear(input_width, queries, bias=config.attention_bias)
        self.k_proj = nn.Linear(input_width, keys, bias=config.attention_bias)
        self.v_proj = nn.Linear(input_width, keys, bias=config.attention_bias)
        self.o_proj = nn.Linear(queries, config.hidden_size, bias=config.attention_bias)
        self.q_norm = norm(config, self._width) if blueprint.normalises_queries else nn.Identity()
        self.k_norm = norm(config, self._width) if blueprint.normalises_queries else nn.Identity()
        self.rotary = LlamaRotaryEmbedding(config)

    def keys_of(self, nodes: Nodes, x: Tensor) -> Keys:
        keys = self._rotated(self.k_norm(self._by_head(self.k_proj(x))), nodes)
        return Keys(nodes, keys, self._by_head(self.v_proj(x)).to(keys.dtype))

    def forward(self, nodes: Nodes, x: Tensor, seen: Keys) -> Tensor:
        queries = self._rotated(self.q_norm(self._by_head(self.q_proj(x))), nodes)
        visible = branch_mask(nodes, seen.nodes, self._reach.window, causal=self._reach.causal)
        # Given a mask and grouped heads, a GPU may take the kernel that keeps every attention score in memory.
        keys, values = (each.repeat_interleave(len(queries) // len(each), 0)[None] for each in (seen.keys, seen.values))
        mixed = nn.functional.scaled_dot_product_attention(queries[None], keys, values, attn_mask=visible)
        output: Tensor = self.o_proj(mixed[0].transpose(0, 1).flatten(1))
        return output

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self._width)).transpose(0, 1)  # type: ignore[no-any-return, no-untyped-call]

    def _rotated(self, x: Tensor, nodes: Nodes) -> Tensor:
        cos, sin = self.rotary(x, nodes.positions[None])
        rotated: Tensor = x * cos + rotate_half(x) * sin  # type: ignore[no-untyped-call]
        return rotated


class FeedForward(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)
        self._activation = ACT2FN[config.hidden_act]

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.down_proj(self._activation(self.gate_proj(x)) * self.up_proj(x))
        return output


class HeadLayer(nn.Module):
    def __init__(self, blueprint: Blueprint, config: Any, layer: int, input_width: int | None = None) -> None:
        super().__init__()
        self.input_layernorm = norm(config)
        self.self_attn = HeadAttention(blueprint, config, layer, input_width or config.hidden_size)
        self.post_attention_layernorm = norm(config)
        self.mlp = FeedForward(config)

    def forward(self, nodes: Nodes, x: Tensor, residual: Tensor, seen: Keys) -> Tensor:
        """`x` is the attention's input, already normalised, and `seen` includes its own keys."""
        residual = residual + self.self_attn(nodes, x, seen)
        output: Tensor = residual + self.mlp(self.post_attention_layernorm(residual))
        return output
