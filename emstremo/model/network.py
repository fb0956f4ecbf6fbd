"""Emstremo around any backbone: everything but how that backbone reads and writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from transformers import AttentionInterface, AttentionMaskInterface

from emstremo.labels import STRATEGIES
from emstremo.model.aligner import Aligner
from emstremo.model.config import ModelConfig
from emstremo.model.embeddings import Prefixes, RoleFusion
from emstremo.model.inputs import CacheShape, Contexts, Labels, Output, Packed, Replies
from emstremo.model.losses import AlignerLosses, Losses, aligner_losses, contrastive_loss, generation_loss
from emstremo.weights import add_lora


@dataclass
class Reading:
    h: Tensor  # (R, width): what the aligner's heads see
    states: Tensor | None = None  # X: (R, T, width), where the backbone has an encoder
    memory: Tensor | None = None  # when serving, in place of the states: see Network.memory


Attention = Callable[[Any, Tensor, Tensor, Tensor, float], Tensor]  # layer, query, keys, values, scale


def _attention(layer: Any, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, **options: Any) -> Any:
    """The backbone's usual attention, unless the call brings a runtime's."""
    if attention := options.pop("attention", None):
        return attention(layer, query, keys, values, options["scaling"]), None
    return AttentionInterface()["sdpa"](layer, query, keys, values, mask, **options)


AttentionInterface.register("emstremo", _attention)
AttentionMaskInterface.register("emstremo", AttentionMaskInterface()["sdpa"])


class Network(nn.Module, ABC):
    cache_shape: CacheShape

    def __init__(self, config: ModelConfig, backbone: Any, head_width: int) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        backbone.set_attn_implementation("emstremo")
        self.merge_adapters = add_lora(backbone, config.lora_rank) if config.lora_rank else lambda: None
        words = backbone.get_input_embeddings().weight.detach()
        self.width, scale = words.shape[1], words[:4096].std().item()
        self.fusion = RoleFusion(self.width, scale)
        self._add_controls(head_width, scale)

    def _add_controls(self, head_width: int, scale: float) -> None:
        """What makes a reply's two prefixes."""
        self.aligner = Aligner(head_width, self.config.strategy_to_emotion)
        self.prefixes = Prefixes(self.config, self.width, scale)

    @property
    def device(self) -> torch.device:
        return self.fusion.roles.device

    def precision(self) -> AbstractContextManager[Any]:
        """For any call into a backbone whose linear layers are in 16 bits."""
        dtype = self.backbone.get_output_embeddings().weight.dtype
        return nullcontext() if dtype == torch.float32 else torch.autocast(self.device.type, dtype, cache_enabled=False)

    @abstractmethod
    def read(self, contexts: Contexts) -> Reading: ...

    @abstractmethod
    def reply_states(self, contexts: Contexts, reading: Reading, prefix: Tensor, replies: Replies) -> Tensor:
        """(R, L + 1, width): state i has seen i reply tokens, and predicts the next."""

    @abstractmethod
    def step(self, packed: Packed, attention: Attention) -> Output:
        """One pass, when serving. `attention` knows what came before each token."""

    def opening(self, prefix: Tensor) -> Tensor:
        """The vectors that come before a reply's first token."""
        return prefix

    def memory(self, reading: Reading) -> Tensor | None:
        """The keys and values that the decoder finds in one context's states: (layers, 2, heads, T, head size)."""
        return None

    def embed(self, tokens: Tensor) -> Tensor:
        return self.backbone.get_input_embeddings()(tokens).float()

    def logits(self, states: Tensor) -> Tensor:
        return self.backbone.get_output_embeddings()(states)  # Eq 16, before its softmax

    def align(self, h: Tensor, cues: Tensor, labels: Labels) -> tuple[Tensor, Tensor, AlignerLosses]:
        """p^v and p^g as training uses them, and the aligner's three losses."""
        log_p_e, log_p_g = self.aligner(h, cues)
        # The gold strategy, not the predicted mixture: with that, the decoder learns to ignore g.
        p_g = one_hot(labels.strategy, len(STRATEGIES)).float()
        p_v = self.aligner.system_emotion(log_p_e.exp(), p_g)
        return p_v, p_g, aligner_losses(log_p_e, log_p_g, p_v, labels)

    def forward(self, contexts: Contexts, labels: Labels, replies: Replies) -> Losses:
        reading = self.read(contexts)
        p_v, p_g, on_aligner = self.align(reading.h, contexts.cues, labels)
        # Detached, so that the matrices stay a map of emotions and not a second channel to the decoder.
        p_v = p_v.detach()
        if self.training:  # p^v follows from g, so alone it would give the decoder no reason to read v
            gold = (torch.rand(len(p_v), device=p_v.device) < 0.5) | labels.toned
            p_v = torch.where(gold[:, None], labels.reply_emotion, p_v)
        states = self.reply_states(contexts, reading, self.prefixes(p_v, p_g), replies)
        real = replies.real()
        at_end = states[torch.arange(len(states), device=self.device), replies.lengths]
        return Losses(
            generation=generation_loss(self.logits(states[:, :-1][real]), replies.tokens[real]),
            contrastive=contrastive_loss(at_end, labels.strategy),
            aligner=on_aligner,
        )
