"""DFlash and DSpark, which draft a whole block in one pass. They follow vLLM's qwen3_dflash.py and qwen3_dspark.py."""

from typing import Any

import torch
from torch import Tensor, nn

from specrecipe.distill.branches import Proposals
from specrecipe.distill.decoder import Nodes
from specrecipe.distill.heads.blueprint import Blueprint
from specrecipe.distill.heads.head import Continue, HeadContext, HeadNetwork, Lexicon
from specrecipe.distill.heads.layers import HeadLayer, norm


class DFlash(HeadNetwork):
    """Every layer attends to the target's states, and to a block of the anchor followed by mask tokens."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.hidden_norm = norm(self.config)
        self.layers: Any = nn.ModuleList(
            HeadLayer(blueprint, self.config, layer) for layer in range(self.config.num_hidden_layers)
        )
        self.norm = norm(self.config)

    def context(self, lexicon: Lexicon, tokens: Tensor, states: Tensor) -> HeadContext:
        features = self.hidden_norm(self.fc(states))
        nodes = Nodes.trunk(tokens[: len(states)].tolist()).to(states.device)
        return HeadContext(tokens, features, [layer.self_attn.keys_of(nodes, features) for layer in self.layers])

    def draft(self, lexicon: Lexicon, context: HeadContext, anchors: Tensor, length: int, go_on: Continue) -> Proposals:
        block_logits = self.logit_scale * lexicon.logits(self._block(lexicon, context, anchors, length))
        tokens, logits = [context.tokens[anchors]], []
        for depth, row in enumerate(block_logits.unbind(1)):
            logits.append(self._finished(row, tokens[-1]))
            tokens.append(go_on(logits[-1], depth))
        return Proposals(torch.stack(tokens[1:], dim=1), torch.stack(logits, dim=1))

    def _block(self, lexicon: Lexicon, context: HeadContext, anchors: Tensor, length: int) -> Tensor:
        """The hidden state of each drafted position: anchors x length x width."""
        width = length if self.blueprint.drafts_from_anchor else length + 1
        block = torch.full((len(anchors), width), self.blueprint.mask_token or 0, device=anchors.device)
        block[:, 0] = context.tokens[anchors]
        nodes = Nodes.branches(anchors - 1, block)
        hidden = lexicon.embed(nodes.tokens)
        for layer, seen in zip(self.layers, context.keys, strict=True):
            x = layer.input_layernorm(hidden)
            hidden = layer(nodes, x, hidden, seen + layer.self_attn.keys_of(nodes, x))
        drafted: Tensor = self.norm(hidden.view(len(anchors), width, -1)[:, -length:])
        return drafted

    def _finished(self, logits: Tensor, previous: Tensor) -> Tensor:
        # The config asks for this cap. vLLM leaves it out, which changes no greedy draft.
        cap = self.blueprint.keys.number("final_logit_softcapping")
        return cap * torch.tanh(logits / cap) if cap else logits


class MarkovHead(nn.Module):
    def __init__(self, vocabulary: int, draft_vocabulary: int, rank: int) -> None:
        super().__init__()
        self.markov_w1 = nn.Embedding(vocabulary, rank)
        self.markov_w2 = nn.Linear(rank, draft_vocabulary, bias=False)


class DSpark(DFlash):
    """DFlash, with a bias on each position's logits that depends on the token drafted before it."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        rank = blueprint.keys.values["markov_rank"]
        self.markov_head = MarkovHead(self.config.vocab_size, blueprint.draft_vocabulary, rank)

    def _finished(self, logits: Tensor, previous: Tensor) -> Tensor:
        bias: Tensor = self.markov_head.markov_w2(self.markov_head.markov_w1(previous))
        return logits + self.logit_scale * bias
