"""Stands in for COMET: ranks a fixed list of "[relation] tail" nodes for a text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from emstremo.perception.encoder import SMALL_ENCODER, SmallEncoder, in_batches
from emstremo.storage import CheckpointConfig, read_config
from emstremo.weights import Pretrained, load_weights


class RankerConfig(CheckpointConfig):
    encoder: Pretrained = SMALL_ENCODER
    width: int = 192
    nodes: tuple[str, ...]


def node_name(relation: str, tail: str) -> str:
    return f"[{relation}] {tail}"


class Ranker(nn.Module):
    def __init__(self, config: RankerConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = SmallEncoder(config.encoder)
        self.head = nn.Sequential(
            nn.LayerNorm(self.encoder.width),
            nn.Dropout(0.3),
            nn.Linear(self.encoder.width, 512),
            nn.GELU(),
            nn.Dropout(0.5),
            nn.Linear(512, config.width),
            nn.Linear(config.width, len(config.nodes)),
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        ranker = cls(read_config(folder, RankerConfig))
        load_weights(folder, ranker)
        return ranker.to(device).eval()

    @torch.no_grad()
    def rank(self, vectors: Tensor, count: int) -> list[list[str]]:
        """The `count` likeliest nodes for each of the small encoder's sentence vectors."""
        return [[self.config.nodes[index] for index in row] for row in self.head(vectors).topk(count).indices.tolist()]

    def top_nodes(self, texts: Sequence[str], count: int) -> list[list[str]]:
        return self.rank(in_batches(self.encoder, texts), count)
