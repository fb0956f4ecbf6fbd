"""Eq 5: a text's emotion as a distribution over GoEmotions' 28 labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from emstremo.errors import EmstremoError
from emstremo.labels import EMOTIONS
from emstremo.perception.classifier import TextClassifier
from emstremo.perception.encoder import MAX_TOKENS, in_batches
from emstremo.storage import WEIGHTS, shipped
from emstremo.weights import Pretrained


class Labeller:
    """Ours by default; `source` may name another of ours, or any Hugging Face GoEmotions classifier."""

    def __init__(self, device: torch.device, source: str | None = None) -> None:
        folder = Path(source) if source else shipped("checkpoints", "labeller")
        self._logits: Callable[[list[str]], Tensor] = (
            _hugging_face_classifier(source, device)
            if source and not (folder / WEIGHTS).exists()
            else TextClassifier.load(folder, device)
        )

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return in_batches(self._logits, texts).softmax(-1)  # Eq 5: (texts, 28)


def _hugging_face_classifier(name: str, device: torch.device) -> Callable[[list[str]], Tensor]:
    source = Pretrained(name=name)
    tokenizer, model = source.tokenizer(), source.load(AutoModelForSequenceClassification).to(device)
    columns = {label: column for column, label in model.config.id2label.items()}
    if set(columns) != set(EMOTIONS):
        raise EmstremoError(f"{name} does not have GoEmotions' 28 labels.")

    def logits(texts: list[str]) -> Tensor:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return model(**inputs.to(device)).logits[:, [columns[label] for label in EMOTIONS]]

    return logits
