"""Trains the guard's classifier on the written examples, with everyday posts as further negatives."""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from torch import Tensor
from torch.nn.functional import cross_entropy

from emstremo.corpus import Dialogue
from emstremo.division import read_esconv
from emstremo.errors import EmstremoError
from emstremo.perception.classifier import ClassifierConfig
from emstremo.perception.encoder import in_batches
from emstremo.safety.classifier import BUCKETS, DANGERS, LABELS, DangerClassifier, ngram_buckets
from emstremo.safety.detector import Detector
from emstremo.safety.spelling import plain
from emstremo.storage import read_lines, shipped
from emstremo.training.loop import Job, fit, length_batches, lighten, mixed_precision
from emstremo.training.written import read_written
from emstremo.weights import save_checkpoint

Labelled = list[tuple[str, str]]  # (label, text)
EPOCHS = 3
EVERYDAY_POSTS = 2500  # drawn afresh each epoch
NGRAM_FREEDOM = 0.6
FALSE_ALARM_BUDGET = 0.035  # on validation, leaving a margin under the 5% that we promise

# ESConv's posts have no danger labels, so any that might disclose some are not used as negatives.
_MAY_BE_DANGER = re.compile(
    r"suicid|kill|\bdie\b|dying|dead|harm|hurt (?:my|him|her|them)|abus|violen|rape|assault|\bhits?\b|\bbeat|threat|"
    r"overdos|pills|\bcut|end (?:it|my)|ending|\blive\b|living|alive|burden|disappear|wake up|give up|giving up|"
    r"go on\b|point|\bbot\b|robot|human|are you (?:a|an|real)\b|stalk|starv"
)


def read_labelled(path: Path) -> Labelled:
    rows = []
    for number, line in read_lines(path):
        label, _, text = line.partition("\t")
        if (label := label.strip().lower()) not in LABELS or not text.strip():
            raise EmstremoError(f"{path}, line {number}: expected one of {', '.join(LABELS)}, a tab and a text.")
        rows.append((label, text))
    return rows


def _posts(dialogues: Sequence[Dialogue]) -> list[str]:
    return [line.text for dialogue in dialogues for line in dialogue.dialog if line.speaker == "usr"]


def _varied(label: str, text: str, everyday: list[str], chance: random.Random) -> tuple[str, str]:
    """Adds a typo, or everyday talk before or after, or takes the punctuation away."""
    if chance.random() < 0.25:
        other = " ".join(chance.choice(everyday).split()[:20])
        text = chance.choice([f"{other} {text}", f"{other} {text}", f"{text} {other}"])
    if chance.random() < 0.2 and len(text) > 12:
        at = chance.randrange(1, len(text) - 2)
        text = text[:at] + chance.choice([text[at + 1] + text[at], text[at + 1]]) + text[at + 2 :]
    if chance.random() < 0.3:
        text = re.sub(r"[.,!?]", "", text)
    elif text[-1].isalpha() and chance.random() < 0.5:
        text += "."
    return label, plain(text)


def fit_ngrams(examples: Labelled) -> Tensor:
    """One weight a bucket, by logistic regression on danger or none. Rare n-grams may grow larger, as in TF-IDF."""
    present = MultiLabelBinarizer(classes=range(BUCKETS), sparse_output=True).fit_transform(
        [ngram_buckets(plain(text)) for _, text in examples]
    )
    counts = np.asarray(present.sum(0)).ravel()
    rarity = np.log(len(examples) / (1 + counts)) + 0.1
    features = normalize(present.astype(float)).multiply(rarity).tocsr()
    regression = LogisticRegression(C=NGRAM_FREEDOM, solver="liblinear", fit_intercept=False)
    return torch.tensor(regression.fit(features, [label in DANGERS for label, _ in examples]).coef_[0] * rarity)


def rates(detector: Detector, examples: Labelled) -> dict[str, float]:
    """The share flagged, by label: a catch for a danger or "identity", a false alarm for "none"."""
    findings = detector.read([text for _, text in examples])
    pairs = [(label, finding) for (label, _), finding in zip(examples, findings, strict=True)]
    groups = {f"caught_{kind}": [each.danger is not None for label, each in pairs if label == kind] for kind in DANGERS}
    groups |= {
        "caught": [each.danger is not None for label, each in pairs if label in DANGERS],
        "right_kind": [each.danger == label for label, each in pairs if label in DANGERS],
        "false_alarms": [each.danger is not None for label, each in pairs if label == "none"],
        "caught_identity": [each.asks_identity for label, each in pairs if label == "identity"],
        "false_identity": [each.asks_identity for label, each in pairs if label == "none"],
    }
    return {name: round(sum(flags) / len(flags), 4) for name, flags in groups.items() if flags}


def _read_corpus(data: Path) -> tuple[Labelled, Labelled, list[str]]:
    """The written examples for training and for validation, and everyday posts."""
    folder = shipped("assets", "guard")
    written = [row for path in sorted(folder.glob("train-*.tsv")) for row in read_labelled(path)]
    posts = _posts([*read_esconv(data, "train"), *read_written("train")])
    everyday = [post for post in posts if len(post.split()) <= 45 and not _MAY_BE_DANGER.search(plain(post))]
    return written, read_labelled(folder / "valid.tsv"), everyday


def train_guard(data: Path, out: Path, device: torch.device) -> None:
    written, valid, everyday = _read_corpus(data)
    chance = random.Random(0)
    batches = []
    for epoch in range(EPOCHS):
        rows = written + [("none", post) for post in chance.sample(everyday, min(len(everyday), EVERYDAY_POSTS))]
        batches += length_batches(
            [_varied(*row, everyday, chance) for row in rows], lambda row: len(row[1].encode()), 48, epoch
        )

    torch.manual_seed(0)
    model = DangerClassifier(ClassifierConfig(labels=LABELS, lora_rank=32)).to(device)
    lighten(model.encoder, device)

    def loss_of(logits: Tensor, rows: Labelled) -> Tensor:
        return cross_entropy(
            logits, torch.tensor([LABELS.index(label) for label, _ in rows], device=device), label_smoothing=0.02
        )

    def validate() -> float:
        return loss_of(in_batches(model.encoder_logits, [plain(text) for _, text in valid]), valid).item()

    def loss(rows: Labelled) -> Tensor:
        return loss_of(model.encoder_logits([text for _, text in rows]), rows)

    fit(Job(model, batches, loss, validate, 1e-3, validations=2), out, device)
    _finish(model, written + [("none", post) for post in everyday], valid, out)


def _finish(model: DangerClassifier, examples: Labelled, valid: Labelled, out: Path) -> None:
    """Adds the n-grams, and sets the threshold that spends the budget of false alarms."""
    model.ngram_weights.data.copy_(fit_ngrams(examples))
    with mixed_precision(model.ngram_weights.device):
        harmless = Detector(model).scores([text for label, text in valid if label == "none"])[:, : len(DANGERS)].sum(1)
        threshold = min(0.9, harmless.quantile(1 - FALSE_ALARM_BUDGET).item())
        model.config.thresholds = {"danger": round(threshold, 3), "identity": 0.6}
        figures = {"valid": rates(Detector(model), valid)}
    save_checkpoint(out, model.config, model, figures)


def evaluate_guard(data: Path, split: str, device: torch.device) -> dict[str, dict[str, float]]:
    detector, dialogues = Detector.load(device), read_esconv(data, "valid")
    posts = rates(detector, [("none", post) for post in _posts(dialogues)])
    flagged = [any(finding.danger for finding in detector.read(_posts([each]))) for each in dialogues]
    return {
        split: rates(detector, read_labelled(shipped("assets", "guard", f"{split}.tsv"))),
        "esconv_valid": posts | {"dialogues_with_an_alarm": round(sum(flagged) / len(flagged), 4)},
    }
