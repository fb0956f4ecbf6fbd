"""What we add to a backbone's input: the speaker's role (Eq 1) and the two prefixes (Eq 7-8)."""

import torch
from torch import Tensor, nn

from emstremo.labels import EMOTIONS, ROLES, STRATEGIES
from emstremo.model.config import ModelConfig


class RoleFusion(nn.Module):
    def __init__(self, width: int, scale: float) -> None:
        super().__init__()
        self.roles = nn.Parameter(scale * torch.randn(len(ROLES), width))
        self.fuse = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.fuse.weight)

    def forward(self, words: Tensor, roles: Tensor) -> Tensor:
        # FC_fusion is held as identity + fuse, so it starts by passing the word through, exactly at any precision.
        return words + self.fuse(torch.cat([words, self.roles[roles]], dim=-1))  # Eq 1


class Prefixes(nn.Module):
    def __init__(self, config: ModelConfig, width: int, scale: float) -> None:
        super().__init__()
        self.used = [config.emotion_to_response, config.strategy_to_response]
        self.strategies = nn.Parameter(scale * torch.randn(len(STRATEGIES), width))
        self.emotions = nn.Parameter(scale * torch.randn(len(EMOTIONS), width))

    def forward(self, p_v: Tensor, p_g: Tensor) -> Tensor:
        """v then g: (R, 2, width), less any that is ablated."""
        g = p_g @ self.strategies  # Eq 7
        v = p_v @ self.emotions  # Eq 8
        return torch.stack([v, g], dim=1)[:, self.used].float()
