"""The guard's classifier: the small encoder reads meaning, and hashed n-grams add what it cannot see.

The encoder knows English only, and splits slang and typos into meaningless pieces.
"""

import re
from collections.abc import Sequence
from zlib import crc32

import torch
from torch import Tensor, nn

from emstremo.perception.classifier import ClassifierConfig, TextClassifier

# The most urgent first.
DANGERS = ("medical_emergency", "suicide", "harm_to_others", "abuse", "self_harm", "someone_else")
LABELS = (*DANGERS, "identity", "none")
BUCKETS = 2**19


def ngram_buckets(text: str) -> list[int]:
    """Words, word pairs, and runs of two to five characters."""
    words = [f" {word} " for word in re.findall(r"[^\s.,!?;:\"()]+", text)]
    runs = (word[at : at + size] for word in words for size in range(2, 6) for at in range(len(word) - size + 1))
    grams = {" ", *words, *runs, *map(str.__add__, words, words[1:])}
    return sorted({crc32(gram.encode()) % BUCKETS for gram in grams})


class DangerClassifier(TextClassifier):
    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__(config)
        self.ngram_weights = nn.Parameter(torch.zeros(BUCKETS))

    def encoder_logits(self, texts: Sequence[str]) -> Tensor:
        return super().forward(texts)

    def forward(self, texts: Sequence[str]) -> Tensor:
        logits = self.encoder_logits(texts)
        evidence = [self.ngram_weights[buckets].sum() / len(buckets) ** 0.5 for buckets in map(ngram_buckets, texts)]
        logits[:, : len(DANGERS)] += torch.stack(evidence)[:, None]
        return logits
