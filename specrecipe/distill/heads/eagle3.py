"""EAGLE-3, which drafts one token in each pass. It follows vLLM's llama_eagle3.py and qwen3_eagle3.py."""

from typing import Any

import torch
from torch import Tensor, nn

from specrecipe.distill.branches import Proposals
from specrecipe.distill.decoder import Nodes
from specrecipe.distill.heads.blueprint import Blueprint
from specrecipe.distill.heads.head import Continue, HeadContext, HeadNetwork, Lexicon
from specrecipe.distill.heads.layers import HeadLayer, norm


class Eagle3(HeadNetwork):
    """Row i pairs the target's state at position i with token i + 1. Past the anchor, its own state stands in."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        config, keys, width = self.config, blueprint.keys, blueprint.target_width
        norms_joined = keys.section("eagle_config").values.get("norm_before_fc", keys.has("norm_before_fc"))
        self.input_norm = norm(config, self.fc.in_features) if norms_joined else nn.Identity()
        self.fc_norm = nn.ModuleList(
            norm(config, width) if keys.has("fc_norm") else nn.Identity() for _ in blueprint.taps
        )
        self.layers: Any = nn.ModuleList()
        for number in range(config.num_hidden_layers):
            layer = HeadLayer(blueprint, config, number, 2 * config.hidden_size if number == 0 else None)
            layer.hidden_norm = norm(config)
            self.layers.append(layer)
        self.norm = norm(config)
        self._norms_residual = keys.values.get("norm_before_residual", blueprint.is_speculators)
        self._norms_output = keys.has("norm_output")

    def context(self, lexicon: Lexicon, tokens: Tensor, states: Tensor) -> HeadContext:
        taps = self.input_norm(states).chunk(len(self.fc_norm), dim=-1)
        features = self.fc(torch.cat([each(tap) for each, tap in zip(self.fc_norm, taps, strict=True)], dim=-1))
        nodes = Nodes.trunk(tokens[1 : len(states) + 1].tolist()).to(states.device)
        hidden, keys = features, []
        for layer in self.layers:
            x, residual = self._inputs(layer, lexicon, nodes, hidden)
            keys.append(layer.self_attn.keys_of(nodes, x))
            if layer is not self.layers[-1]:
                hidden = layer(nodes, x, residual, keys[-1])
        return HeadContext(tokens, features, keys)

    def draft(self, lexicon: Lexicon, context: HeadContext, anchors: Tensor, length: int, go_on: Continue) -> Proposals:
        hidden, seen = context.features[anchors - 1], list(context.keys)
        tokens, logits = [context.tokens[anchors]], []
        for depth in range(length):
            nodes = Nodes.branches(anchors - 2, tokens[-1][:, None], depth)
            for number, layer in enumerate(self.layers):
                x, residual = self._inputs(layer, lexicon, nodes, hidden)
                seen[number] += layer.self_attn.keys_of(nodes, x)
                hidden = layer(nodes, x, residual, seen[number])
            output = self.norm(hidden)
            hidden = output if self._norms_output else hidden
            logits.append(self.logit_scale * lexicon.logits(output))
            tokens.append(go_on(logits[-1], depth))
        return Proposals(torch.stack(tokens[1:], dim=1), torch.stack(logits, dim=1))

    def _inputs(self, layer: Any, lexicon: Lexicon, nodes: Nodes, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """What the layer's attention reads, and the residual that it adds to."""
        if layer is not self.layers[0]:
            return layer.input_layernorm(hidden), hidden
        normalised = layer.hidden_norm(hidden)
        x = torch.cat([layer.input_layernorm(lexicon.embed(nodes.tokens)), normalised], dim=-1)
        return x, normalised if self._norms_residual else hidden
