"""Draws the next token. Each reply has its own random generator."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    min_tokens: int = 5


PAPER_SAMPLING = Sampling(temperature=0.7, top_k=30, top_p=0.3, repetition_penalty=1.03)
CHAT_SAMPLING = Sampling(temperature=0.6, top_k=30, top_p=0.7, repetition_penalty=1.08)


def draw(logits: Tensor, written: Sequence[int], banned: Sequence[int], how: Sampling, chance: torch.Generator) -> int:
    # On the CPU, so that a seed means the same on every device.
    scores = logits.to("cpu", torch.float32, copy=True)
    repeated = scores[list(written)]
    scores[list(written)] = torch.where(
        repeated > 0, repeated / how.repetition_penalty, repeated * how.repetition_penalty
    )
    scores[list(banned)] = -torch.inf
    best, tokens = scores.topk(min(how.top_k, len(scores)))
    probabilities = (best / how.temperature).softmax(-1)
    probabilities[probabilities.cumsum(-1) - probabilities >= how.top_p] = 0
    return int(tokens[torch.multinomial(probabilities, 1, generator=chance)])
