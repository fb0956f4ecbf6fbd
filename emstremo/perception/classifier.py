"""A text classifier: one adapter and one head on the small encoder. The labeller and the guard are two."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from emstremo.perception.encoder import SMALL_ENCODER, SmallEncoder
from emstremo.storage import CheckpointConfig, read_config
from emstremo.weights import Pretrained, add_lora, load_weights


class ClassifierConfig(CheckpointConfig):
    encoder: Pretrained = SMALL_ENCODER
    lora_rank: int = 16
    labels: tuple[str, ...]
    thresholds: dict[str, float] = {}


class TextClassifier(nn.Module):
    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = SmallEncoder(config.encoder)
        self.merge_adapter = add_lora(self.encoder.bert, config.lora_rank)
        self.head = nn.Linear(2 * self.encoder.width, len(config.labels))

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        classifier = cls(read_config(folder, ClassifierConfig))
        load_weights(folder, classifier)
        classifier.merge_adapter()
        return classifier.to(device).eval()

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Logits: (texts, labels)."""
        states, real = self.encoder.token_states(texts)
        # The maximum keeps one telling word from being averaged away in a long text.
        pooled = [(states * real).sum(1) / real.sum(1), states.masked_fill(~real, -torch.inf).amax(1)]
        return self.head(torch.cat(pooled, dim=-1)).float()
