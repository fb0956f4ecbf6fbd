"""Trains the emotion labeller on GoEmotions."""

from pathlib import Path

import torch
from sklearn.metrics import average_precision_score, f1_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from emstremo.errors import EmstremoError
from emstremo.labels import EMOTIONS
from emstremo.perception.classifier import ClassifierConfig, TextClassifier
from emstremo.perception.encoder import in_batches
from emstremo.storage import read_lines
from emstremo.training.loop import Job, fit, length_batches, lighten, mixed_precision
from emstremo.weights import save_checkpoint

EPOCHS = 3


def read_goemotions(path: Path) -> tuple[list[str], Tensor]:
    """Texts and their multi-hot labels, from lines of text, label ids and comment id."""
    lines = read_lines(path)
    texts, labels = [], torch.zeros(len(lines), len(EMOTIONS))
    for row, (number, line) in enumerate(lines):
        try:
            text, ids = line.split("\t")[:2]
            labels[row, [int(label) for label in ids.split(",")]] = 1
        except (ValueError, IndexError) as error:
            raise EmstremoError(f"{path}, line {number}: expected text, a tab and label ids 0 to 27.") from error
        texts.append(text)
    return texts, labels


def best_thresholds(probabilities: Tensor, labels: Tensor) -> Tensor:
    """For each label, the threshold with the highest F1."""
    candidates = torch.arange(1, 19) / 20
    predicted = probabilities > candidates[:, None, None]  # (candidates, texts, labels)
    f1 = 2 * (predicted * labels).sum(1) / (predicted.sum(1) + labels.sum(0)).clamp(min=1)
    return candidates[f1.argmax(0)]


def train_labeller(data: Path, out: Path, device: torch.device) -> None:
    (texts, labels), dev, test = (read_goemotions(data / f"{split}.tsv") for split in ("train", "dev", "test"))
    torch.manual_seed(0)
    model = TextClassifier(ClassifierConfig(labels=EMOTIONS)).to(device)
    lighten(model.encoder, device)
    model.head.bias.data.copy_(labels.mean(0).logit(1e-4))
    lengths = [len(tokens) for tokens in model.encoder.tokenizer(texts)["input_ids"]]
    rows = range(len(texts))

    def loss(batch: list[int]) -> Tensor:
        logits = model([texts[row] for row in batch])
        return len(EMOTIONS) * binary_cross_entropy_with_logits(logits, labels[batch].to(device))

    def predict(split: list[str]) -> Tensor:
        with mixed_precision(device):
            return in_batches(model, split).sigmoid().cpu()

    batches = [batch for epoch in range(EPOCHS) for batch in length_batches(rows, lengths.__getitem__, 64, epoch)]
    job = Job(model, batches, loss, lambda: -average_precision_score(dev[1], predict(dev[0])), 1.5e-3, validations=3)
    fit(job, out, device)

    thresholds = best_thresholds(predict(dev[0]), dev[1])
    model.config.thresholds = {
        label: round(value, 2) for label, value in zip(EMOTIONS, thresholds.tolist(), strict=True)
    }
    figures = {
        f"{name}_macro_f1": round(f1_score(truth, predict(split) > thresholds, average="macro", zero_division=0), 4)
        for name, (split, truth) in {"dev": dev, "test": test}.items()
    }
    save_checkpoint(out, model.config, model, figures)
