"""Emstremo on an encoder-decoder, as in the paper: BART or BlenderBot-small."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache

from emstremo.model.config import ModelConfig
from emstremo.model.inputs import Contexts, Replies
from emstremo.model.knowledge import KnowledgeAttention
from emstremo.model.network import Decoder, Network, Reading


class Seq2SeqNetwork(Network):
    def __init__(self, config: ModelConfig, backbone: Any) -> None:
        super().__init__(config, backbone, head_width=backbone.config.d_model)
        layers = backbone.get_decoder().layers
        self.knowledge = nn.ModuleList(
            KnowledgeAttention(self.width, self.width, config.knowledge_width) for _ in layers
        )
        for layer, knowledge in zip(layers, self.knowledge, strict=True):
            layer.encoder_attn.register_forward_hook(partial(_add_knowledge, knowledge), with_kwargs=True)

    def embed(self, tokens: Tensor) -> Tensor:
        # BlenderBot-small scales its embeddings outside the table; BART, inside.
        return super().embed(tokens) * getattr(self.backbone.get_encoder(), "embed_scale", 1.0)

    def logits(self, states: Tensor) -> Tensor:
        return super().logits(states) + self.backbone.final_logits_bias[0]

    def _encode(self, embeddings: Tensor, lengths: Tensor) -> Tensor:
        mask = _real(embeddings, lengths)
        return self.backbone.get_encoder()(inputs_embeds=embeddings, attention_mask=mask).last_hidden_state

    @torch.no_grad()
    def encode_nodes(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self._encode(self.embed(tokens), lengths)[:, 0]  # Eq 10

    def read(self, contexts: Contexts) -> Reading:
        states = self._encode(self.fusion(self.embed(contexts.tokens), contexts.roles), contexts.seen)
        # BART never learned to sum a text up in its first token, so h adds the mean state to that one.
        mean = (states * _real(states, contexts.seen)[..., None]).sum(1) / contexts.seen[:, None]
        return Reading(h=states[:, 0] + mean, states=states)

    def _opening(self, prefix: Tensor) -> Tensor:
        # The pretrained start token keeps its first place; v and g follow it.
        start = torch.full((len(prefix), 1), self.backbone.config.decoder_start_token_id, device=self.device)
        return torch.cat([self.embed(start), prefix], dim=1)

    def _decode(self, contexts: Contexts, reading: Reading, cache: Any, embeddings: Tensor) -> Tensor:
        return self.backbone.get_decoder()(
            inputs_embeds=embeddings,
            encoder_hidden_states=reading.states,  # Eq 9
            encoder_attention_mask=_real(contexts.tokens, contexts.seen),
            cache=cache,
            use_cache=cache is not None,
            nodes=contexts.nodes,
        ).last_hidden_state

    def reply_states(self, contexts: Contexts, reading: Reading, prefix: Tensor, replies: Replies) -> Tensor:
        embeddings = torch.cat([self._opening(prefix), self.embed_reply(replies.tokens)], dim=1)
        return self._decode(contexts, reading, None, embeddings)[:, prefix.shape[1] :]

    def decoder(self, contexts: Contexts, reading: Reading, prefix: Tensor) -> Decoder:
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        return Decoder(self._opening(prefix), partial(self._decode, contexts, reading, cache), cache, self)


def _real(padded: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(padded.shape[1], device=padded.device) < lengths[:, None]


def _add_knowledge(knowledge: nn.Module, _: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
    # The nodes travel as a keyword of the call, so that concurrent replies share no state.
    return knowledge(output[0], args[0], kwargs["nodes"]), *output[1:]
