"""Emstremo on a stock causal model. All that is ours acts on input embeddings.

The history is plain text, and a reply with its prefixes is a side branch from it.
"""

from collections import deque
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from emstremo.labels import ROLES
from emstremo.model.config import ModelConfig
from emstremo.model.inputs import SENTENCE_WIDTH, SUMMARY_WIDTH, Contexts, Replies
from emstremo.model.knowledge import KnowledgeAttention
from emstremo.model.network import Decoder, Network, Reading, shared_length

REMEMBERED_HISTORIES = 2  # up to 170 MB each


class CausalNetwork(Network):
    def __init__(self, config: ModelConfig, backbone: Any) -> None:
        super().__init__(config, backbone, head_width=SUMMARY_WIDTH)
        self.knowledge = KnowledgeAttention(self.width, SENTENCE_WIDTH, config.knowledge_width)
        self._histories: deque[tuple[list[int], list[tuple[Tensor, Tensor]]]] = deque(maxlen=REMEMBERED_HISTORIES)

    def embed_reply(self, tokens: Tensor) -> Tensor:
        return self.fusion(self.embed(tokens), torch.full_like(tokens, ROLES.index("assistant")))

    def read(self, contexts: Contexts) -> Reading:
        assert contexts.summary is not None
        return Reading(h=contexts.summary)

    def _run(self, embeddings: Tensor, **options: Any) -> Tensor:
        return self.backbone.get_decoder()(inputs_embeds=embeddings, **options).last_hidden_state

    def reply_states(self, contexts: Contexts, reading: Reading, prefix: Tensor, replies: Replies) -> Tensor:
        """One pass over the history followed by every branch; a mask shows each branch its own past."""
        history = self.fusion(self.embed(contexts.tokens[0]), contexts.roles[0])  # (T, width)
        branches = torch.cat([prefix, self.embed_reply(replies.tokens)], dim=1)  # (R, P + L, width)
        branches = self.knowledge(branches, branches, contexts.nodes)
        real = torch.arange(branches.shape[1], device=self.device) < (prefix.shape[1] + replies.lengths)[:, None]
        branch, offset = real.nonzero(as_tuple=True)

        trunk = torch.arange(len(history), device=self.device)
        positions = torch.cat([trunk, contexts.seen[branch] + offset])
        owner = torch.cat([torch.full_like(trunk, -1), branch])
        horizon = torch.cat([trunk, contexts.seen[branch]])  # history tokens before it are visible
        order = torch.arange(len(owner), device=self.device)
        visible = ((owner[:, None] == owner) & (order[:, None] >= order)) | (order < horizon[:, None])
        states = self._run(
            torch.cat([history, branches[real]])[None],
            position_ids=positions[None],
            attention_mask=visible[None, None],
            use_cache=False,
        )[0]

        padded = states.new_zeros(branches.shape).index_put((branch, offset), states[len(history) :])
        return torch.cat([states[contexts.seen - 1, None], padded], dim=1)[:, prefix.shape[1] :]

    def decoder(self, contexts: Contexts, reading: Reading, prefix: Tensor) -> Decoder:
        # The last history token is read with the prefixes, so that the opening is never empty.
        history = self.fusion(self.embed(contexts.tokens), contexts.roles)
        cache = self._read_history(history[:, :-1], (2 * contexts.tokens + contexts.roles)[0, :-1].tolist())
        start = cache.get_seq_length()

        def advance(embeddings: Tensor) -> Tensor:
            plain = int(cache.get_seq_length() == start)
            branch = self.knowledge(embeddings[:, plain:], embeddings[:, plain:], contexts.nodes)
            return self._run(torch.cat([embeddings[:, :plain], branch], dim=1), cache=cache, use_cache=True)

        return Decoder(torch.cat([history[:, -1:], prefix], dim=1), advance, cache, self)

    def _read_history(self, embeddings: Tensor, content: list[int]) -> DynamicCache:
        """A cache of the history, continued from the remembered one that shares most of it."""
        matches = [(shared_length(known, content), layers) for known, layers in list(self._histories)]
        kept, layers = max(matches, key=lambda match: match[0], default=(0, []))
        cache: Any = DynamicCache()
        for index, (keys, values) in enumerate(layers if kept else []):
            cache.update(keys[:, :, :kept], values[:, :, :kept], index)
        if kept < len(content):
            self._run(embeddings[:, kept:], cache=cache, use_cache=True)
            self._histories.append((content, [(layer.keys, layer.values) for layer in cache.layers]))
        return cache
