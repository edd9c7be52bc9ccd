"""A language model reading one trunk of tokens, and branches that fork from it."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel


@dataclass(frozen=True)
class Nodes:
    """Tokens, each with its position and the last trunk position that it may see.

    A trunk token's fork is its own position. The tokens of a branch share one fork, the anchor.
    """

    tokens: Tensor
    positions: Tensor
    forks: Tensor

    @classmethod
    def trunk(cls, tokens: Sequence[int], start: int = 0) -> "Nodes":
        positions = torch.arange(start, start + len(tokens))
        return cls(torch.tensor(tokens, dtype=torch.long), positions, positions)

    @classmethod
    def branches(cls, anchors: Tensor, tokens: Tensor, depth: int = 0) -> "Nodes":
        """Row i of `tokens` continues the branch of `anchors[i]`, which is `depth` tokens long."""
        forks = anchors[:, None].expand(tokens.shape)
        positions = forks + depth + 1 + torch.arange(tokens.shape[1], device=anchors.device)
        return cls(tokens.flatten().to(anchors.device), positions.flatten(), forks.flatten())

    def __len__(self) -> int:
        return len(self.tokens)

    def __add__(self, other: "Nodes") -> "Nodes":
        return Nodes(
            torch.cat([self.tokens, other.tokens]),
            torch.cat([self.positions, other.positions]),
            torch.cat([self.forks, other.forks]),
        )

    def to(self, device: torch.device) -> "Nodes":
        return Nodes(self.tokens.to(device), self.positions.to(device), self.forks.to(device))

    def first(self, count: int) -> "Nodes":
        return Nodes(self.tokens[:count], self.positions[:count], self.forks[:count])


def branch_mask(queries: Nodes, keys: Nodes, window: int | None = None, *, causal: bool = True) -> Tensor:
    """Which keys each query sees: the trunk up to its fork, and its own branch, up to itself if `causal`."""
    position, fork = queries.positions[:, None], queries.forks[:, None]
    on_trunk = (keys.forks == keys.positions) & (keys.positions <= fork)
    on_branch = (keys.forks == fork) & (keys.positions <= position) if causal else keys.forks == fork
    visible = on_trunk | on_branch
    return visible if window is None else visible & (position - keys.positions < window)


def cache_argument(model: PreTrainedModel) -> str:
    """transformers renamed it within version 5."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class Decoder:
    """A model with a KV cache. Gradients flow through the cache, so no token is read twice."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        # Built without the model's config, the cache keeps every key; the mask applies windows.
        self._cache = DynamicCache()
        self._seen = Nodes.trunk([])
        self._cache_argument = cache_argument(model)

    def __len__(self) -> int:
        return len(self._seen)

    def read(self, nodes: Nodes, keep: Tensor | None = None) -> Tensor:
        """Read `nodes` in one pass, and return the next-token logits of those that `keep` lists."""
        self._seen += nodes
        device = self._model.device
        output = self._model(
            input_ids=nodes.tokens[None].to(device),
            position_ids=nodes.positions[None].to(device),
            attention_mask=self._masks(nodes),
            logits_to_keep=0 if keep is None else keep.to(device),
            use_cache=True,
            **{self._cache_argument: self._cache},
        )
        logits: Tensor = output.logits[0]
        return logits

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens that were read."""
        if length < len(self):
            self._cache.crop(length - len(self))
            self._seen = self._seen.first(length)

    def _masks(self, nodes: Nodes) -> Tensor | dict[str, Tensor]:
        config = self._model.config.get_text_config()
        window = getattr(config, "sliding_window", None)
        layer_types = getattr(config, "layer_types", None)
        if layer_types is None:
            return self._mask(nodes, window)
        if "sliding_attention" not in layer_types:
            return self._mask(nodes, None)
        return {
            "full_attention": self._mask(nodes, None),
            "sliding_attention": self._mask(nodes, window),
        }

    def _mask(self, nodes: Nodes, window: int | None) -> Tensor:
        """The additive form, which both eager attention and SDPA take."""
        visible = branch_mask(nodes, self._seen, window).to(self._model.device)
        dtype = self._model.dtype
        mask = torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)
        return mask[None, None]
