"""Emstremo on an encoder-decoder, as in the paper: BART or BlenderBot-small."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from emstremo.model.config import ModelConfig
from emstremo.model.inputs import CacheShape, Contexts, Output, Packed, Replies
from emstremo.model.knowledge import KnowledgeAttention
from emstremo.model.network import Attention, Network, Reading


class _Positions:
    """Stands in for a cache, whose length is the only way to give this decoder its tokens' positions."""

    def __init__(self, positions: Tensor) -> None:
        self.positions = positions

    def get_seq_length(self) -> Tensor:
        return self.positions - torch.arange(self.positions.shape[0], device=self.positions.device)

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return keys, values


class Seq2SeqNetwork(Network):
    def __init__(self, config: ModelConfig, backbone: Any) -> None:
        super().__init__(config, backbone, head_width=backbone.config.d_model)
        layers = backbone.get_decoder().layers
        self.knowledge = nn.ModuleList(
            KnowledgeAttention(self.width, self.width, config.knowledge_width) for _ in layers
        )
        for layer, knowledge in zip(layers, self.knowledge, strict=True):
            layer.encoder_attn.register_forward_hook(partial(_add_knowledge, knowledge), with_kwargs=True)
        heads = backbone.config.decoder_attention_heads
        self.cache_shape = CacheShape(len(layers), heads, 1, self.width // heads, True)

    def embed(self, tokens: Tensor) -> Tensor:
        # BlenderBot-small scales its embeddings outside the table; BART, inside.
        return super().embed(tokens) * getattr(self.backbone.get_encoder(), "embed_scale", 1.0)

    def logits(self, states: Tensor) -> Tensor:
        return super().logits(states) + self.backbone.final_logits_bias[0]

    def _encode(self, embeddings: Tensor, lengths: Tensor | None) -> Tensor:
        mask = None if lengths is None else _real(embeddings, lengths)
        return self.backbone.get_encoder()(inputs_embeds=embeddings, attention_mask=mask).last_hidden_state

    @torch.no_grad()
    def encode_nodes(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        with self.precision():
            return self._encode(self.embed(tokens), lengths)[:, 0]  # Eq 10

    def read(self, contexts: Contexts) -> Reading:
        return self.read_words(self.embed(contexts.tokens), contexts.roles, contexts.seen)

    def read_words(self, words: Tensor, roles: Tensor, lengths: Tensor | None = None) -> Reading:
        states = self._encode(self.fusion(words, roles), lengths)
        # BART never learned to sum a text up in its first token, so h adds the mean state to that one.
        mean = (
            states.mean(1)
            if lengths is None
            else (states * _real(states, lengths)[..., None]).sum(1) / lengths[:, None]
        )
        return Reading(h=states[:, 0] + mean, states=states)

    def memory(self, reading: Reading) -> Tensor:
        crossings = [layer.encoder_attn for layer in self.backbone.get_decoder().layers]
        found = torch.cat([part(reading.states) for each in crossings for part in (each.k_proj, each.v_proj)])
        return found.view(len(crossings), 2, -1, self.cache_shape.key_heads, self.cache_shape.head_size).transpose(2, 3)

    def opening(self, prefix: Tensor) -> Tensor:
        # The pretrained start token keeps its first place; v and g follow it.
        start = torch.full((len(prefix), 1), self.backbone.config.decoder_start_token_id, device=self.device)
        return torch.cat([self.embed(start), prefix], dim=1)

    def reply_states(self, contexts: Contexts, reading: Reading, prefix: Tensor, replies: Replies) -> Tensor:
        return self.backbone.get_decoder()(
            inputs_embeds=torch.cat([self.opening(prefix), self.embed(replies.tokens)], dim=1),
            encoder_hidden_states=reading.states,  # Eq 9
            encoder_attention_mask=_real(contexts.tokens, contexts.seen),
            use_cache=False,
            nodes=contexts.nodes,
        ).last_hidden_state[:, prefix.shape[1] :]

    def step(self, packed: Packed, attention: Attention) -> Output:
        words = packed.words[None]
        on_nodes: list[Tensor] = []
        states = self.backbone.get_decoder()(
            inputs_embeds=words,
            # Unused, since `attention` has the memory; masks of four dimensions keep the backbone from making its own.
            encoder_hidden_states=words,
            encoder_attention_mask=words[None],
            attention_mask=words[None],
            cache=_Positions(packed.positions),
            use_cache=False,
            nodes=packed.nodes,
            owners=packed.owners,
            on_nodes=on_nodes,
            attention=attention,
        ).last_hidden_state
        return Output(self.logits(states[0, packed.wanted]), torch.stack(on_nodes).mean(0)[packed.wanted])


def _real(padded: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(padded.shape[1], device=padded.device) < lengths[:, None]


def _add_knowledge(knowledge: nn.Module, _: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
    # The nodes travel as a keyword of the call, so that concurrent replies share no state.
    found, on_nodes = knowledge(output[0], args[0], kwargs["nodes"], kwargs.get("owners"))
    kwargs.get("on_nodes", []).append(on_nodes)
    return found, *output[1:]
