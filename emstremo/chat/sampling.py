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
    end_penalty: float = 0.0  # taken from the end token's logit


PAPER_SAMPLING = Sampling(temperature=0.7, top_k=30, top_p=0.3, repetition_penalty=1.03)
CHAT_SAMPLING = Sampling(temperature=0.6, top_k=30, top_p=0.7, repetition_penalty=1.08)
AIMED_SAMPLING = Sampling(temperature=0.35, top_k=30, top_p=0.7, repetition_penalty=1.05)  # z brings the variety


def seeded(seed: int | None) -> torch.Generator:
    chance = torch.Generator()
    return chance.manual_seed(chance.seed() if seed is None else seed)


def draw(logits: Tensor, written: Sequence[int], banned: Sequence[int], how: Sampling, chance: torch.Generator) -> int:
    """`logits` are on the CPU, so that a seed means the same on every device."""
    lowered = {*written, *banned}
    values, candidates = (part.tolist() for part in logits.topk(min(how.top_k + len(lowered), len(logits))))
    penalty = how.repetition_penalty
    scores = [
        -torch.inf if token in banned else min(value / penalty, value * penalty) if token in lowered else value
        for token, value in zip(candidates, values, strict=True)
    ]
    best, places = torch.tensor(scores).topk(min(how.top_k, len(scores)))
    probabilities = (best / how.temperature).softmax(-1)
    probabilities[probabilities.cumsum(-1) - probabilities >= how.top_p] = 0
    return candidates[places[torch.multinomial(probabilities, 1, generator=chance)]]
