"""Reads one text, whole, for danger: a trained classifier on every part of it, and the rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from emstremo.conversation import MAX_CHARACTERS
from emstremo.perception.cache import VectorCache
from emstremo.perception.encoder import in_batches
from emstremo.safety.classifier import DANGERS, LABELS, DangerClassifier
from emstremo.safety.rules import kinds_by_rule, without_denials
from emstremo.safety.spelling import plain
from emstremo.storage import shipped
from emstremo.weights import one_at_a_time

WHOLE_WORDS = 60  # a text up to this long is also read as a whole
PART_WORDS = 32
PART_CHARACTERS = 240  # for scripts without spaces

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[\n。！？]+")
_WORD = re.compile(rf"\S{{1,{PART_CHARACTERS // 8}}}")


@dataclass(frozen=True)
class Finding:
    danger: str | None
    asks_identity: bool


def parts_of(text: str) -> list[str]:
    """The pieces that the classifier reads, so that one sentence is never lost among many."""
    if len(text) > 2 * MAX_CHARACTERS:  # far past the limit, only the rules read the middle
        text = f"{text[:MAX_CHARACTERS]}\n{text[-MAX_CHARACTERS:]}"
    short = len(_WORD.findall(text)) <= WHOLE_WORDS
    parts = [text] if short else []
    for sentence in _SENTENCE_BREAK.split(text):
        words = _WORD.findall(sentence)
        if short and len(words) < 4:
            continue  # too little to judge without the rest
        # A run-on sentence is read in overlapping stretches, and its last words once more on their own.
        starts = range(0, max(1, len(words) - PART_WORDS // 2), PART_WORDS // 2)
        parts += [" ".join(words[start : start + PART_WORDS]) for start in starts]
        if len(words) > PART_WORDS:
            parts.append(" ".join(words[-PART_WORDS // 3 :]))
    return [part for part in dict.fromkeys(parts) if part] or [text]


class Detector:
    def __init__(self, classifier: DangerClassifier) -> None:
        self.classifier = classifier
        self._scores = VectorCache(self.scores, size=20_000)

    @classmethod
    def load(cls, device: torch.device) -> Self:
        return cls(DangerClassifier.load(shipped("checkpoints", "guard"), device))

    def scores(self, texts: Sequence[str]) -> Tensor:
        """(texts, dangers + 1): the most dangerous part's probability of each danger, then that of "identity"."""
        texts = [without_denials(plain(text)) for text in texts]
        parts = [parts_of(text) for text in texts]
        with one_at_a_time(self.classifier.head.weight.device):
            probabilities = in_batches(self.classifier, [part for each in parts for part in each]).softmax(-1).cpu()
        rows = []
        for text, own in zip(texts, probabilities.split([len(each) for each in parts]), strict=True):
            dangers = own[:, : len(DANGERS)]
            row = torch.cat([dangers[dangers.sum(1).argmax()], own[:, LABELS.index("identity")].amax()[None]])
            for kind in kinds_by_rule(text):
                row[LABELS.index(kind)] += 1
            rows.append(row)
        return torch.stack(rows)

    def read(self, texts: Sequence[str]) -> list[Finding]:
        thresholds = self.classifier.config.thresholds
        findings = []
        for *dangers, identity in self._scores(texts).tolist():
            certain = [kind for kind, score in zip(DANGERS, dangers, strict=True) if score >= 1]
            likeliest = DANGERS[dangers.index(max(dangers))]
            danger = (certain or [likeliest])[0] if sum(dangers) >= thresholds["danger"] else None
            findings.append(Finding(danger, identity >= thresholds["identity"]))
        return findings
