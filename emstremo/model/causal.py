"""Emstremo on a stock causal model. All that is ours acts on input embeddings.

The history is plain text, and a reply with its prefixes is a side branch from it.
"""

from typing import Any

import torch
from torch import Tensor

from emstremo.model.config import ModelConfig
from emstremo.model.inputs import SENTENCE_WIDTH, SUMMARY_WIDTH, CacheShape, Contexts, Kind, Output, Packed, Replies
from emstremo.model.knowledge import KnowledgeAttention
from emstremo.model.network import Attention, Network, Reading


class CausalNetwork(Network):
    def __init__(self, config: ModelConfig, backbone: Any) -> None:
        super().__init__(config, backbone, head_width=SUMMARY_WIDTH)
        self.knowledge = KnowledgeAttention(self.width, SENTENCE_WIDTH, config.knowledge_width)
        sizes, heads = backbone.config, backbone.config.num_attention_heads
        key_heads = getattr(sizes, "num_key_value_heads", heads)
        head_size = getattr(sizes, "head_dim", self.width // heads)
        self.cache_shape = CacheShape(sizes.num_hidden_layers, key_heads, heads // key_heads, head_size, False)

    def read(self, contexts: Contexts) -> Reading:
        assert contexts.summary is not None
        return Reading(h=contexts.summary)

    def _run(self, embeddings: Tensor, **options: Any) -> Tensor:
        return self.backbone.get_decoder()(inputs_embeds=embeddings, use_cache=False, **options).last_hidden_state

    def reply_states(self, contexts: Contexts, reading: Reading, prefix: Tensor, replies: Replies) -> Tensor:
        """One pass over the histories followed by every branch; a mask shows each branch its own past."""
        history = self.fusion(self.embed(contexts.tokens[0]), contexts.roles[0])  # (T, width)
        written = self.fusion(self.embed(replies.tokens), torch.full_like(replies.tokens, Kind.SUPPORTER))
        branches = torch.cat([prefix, written], dim=1)  # (R, P + L, width)
        branches, _ = self.knowledge(branches, branches, contexts.nodes)
        real = torch.arange(branches.shape[1], device=self.device) < (prefix.shape[1] + replies.lengths)[:, None]
        branch, offset = real.nonzero(as_tuple=True)

        trunk = torch.arange(len(history), device=self.device)
        starts = torch.zeros_like(contexts.seen) if contexts.starts is None else contexts.starts
        floor = torch.cat([(starts * (starts <= trunk[:, None])).amax(1), starts[branch]])  # its history's start
        positions = torch.cat([trunk, contexts.seen[branch] + offset]) - floor
        owner = torch.cat([torch.full_like(trunk, -1), branch])
        horizon = torch.cat([trunk, contexts.seen[branch]])  # history tokens before it are visible
        order = torch.arange(len(owner), device=self.device)
        visible = ((owner[:, None] == owner) & (order[:, None] >= order)) | (order < horizon[:, None])
        visible &= order >= floor[:, None]
        states = self._run(
            torch.cat([history, branches[real]])[None],
            position_ids=positions[None],
            attention_mask=visible[None, None],
        )[0]

        padded = states.new_zeros(branches.shape).index_put((branch, offset), states[len(history) :])
        return torch.cat([states[contexts.seen - 1, None], padded], dim=1)[:, prefix.shape[1] :]

    def step(self, packed: Packed, attention: Attention) -> Output:
        words, kinds = packed.words[None], packed.kinds[None, :, None]
        fused = self.fusion(words, packed.kinds[None].clamp(max=Kind.SUPPORTER.value))
        fused = torch.where(kinds == Kind.PREFIX.value, words, fused)
        informed, on_nodes = self.knowledge(fused, fused, packed.nodes, packed.owners)
        states = self._run(
            torch.where(kinds >= Kind.PREFIX.value, informed, fused),
            position_ids=packed.positions[None],
            attention_mask=words[None],  # unused; one of four dimensions keeps the backbone from making its own
            attention=attention,
        )
        return Output(self.logits(states[0, packed.wanted]), on_nodes[packed.wanted])
