"""The strategy-adapted emotion aligner, Eq 2-4."""

import torch
from torch import Tensor, nn

from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGIES
from emstremo.model.inputs import CUE_WIDTH


class Aligner(nn.Module):
    def __init__(self, width: int, strategy_to_emotion: bool = True) -> None:
        super().__init__()
        self.emotion_head = nn.Linear(width, len(SEEKER_EMOTIONS))
        self.strategy_head = nn.Linear(width, len(STRATEGIES))
        self.cue_head = nn.Sequential(nn.Linear(CUE_WIDTH, 64), nn.GELU(), nn.Linear(64, len(STRATEGIES)))
        for head in (self.emotion_head, self.strategy_head):
            nn.init.zeros_(head.weight)
        # Rows start uniform. Without strategy_to_emotion, all strategies share one matrix.
        matrices = len(STRATEGIES) if strategy_to_emotion else 1
        self.transition_logits = nn.Parameter(torch.zeros(matrices, len(SEEKER_EMOTIONS), len(EMOTIONS)))

    def forward(self, h: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """log p^e (R, 11) and log p^g (R, 8)."""
        log_p_e = self.emotion_head(h).float().log_softmax(-1)  # Eq 2
        log_p_g = (self.strategy_head(h) + self.cue_head(cues)).float().log_softmax(-1)  # Eq 3
        return log_p_e, log_p_g

    def transitions(self) -> Tensor:
        """T: (8, 11, 28); each row is a distribution."""
        return self.transition_logits.softmax(-1).expand(len(STRATEGIES), -1, -1)

    def system_emotion(self, p_e: Tensor, p_g: Tensor) -> Tensor:
        """p^v: (R, 28)."""
        with torch.autocast(p_e.device.type, enabled=False):
            return torch.einsum("rg,re,gev->rv", p_g, p_e, self.transitions())  # Eq 4
