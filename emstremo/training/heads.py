"""Trains and calibrates a causal model's aligner. It reads the small encoder, so the backbone never runs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from sklearn.metrics import f1_score
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from emstremo.corpus import Dialogue, Example, all_examples
from emstremo.labels import STRATEGIES
from emstremo.model.inputs import Labels
from emstremo.training.loop import Job, fit, length_batches
from emstremo.training.trainee import Trainee

EPOCHS = 12
WEIGHT_DECAY = 0.12


@dataclass
class _Table:
    summaries: Tensor
    cues: Tensor
    labels: Labels


def _table(trainee: Trainee, examples: Sequence[Example], written: Sequence[Example] = ()) -> _Table:
    both = [*examples, *written]
    trainee.precompute(both)
    cues = [
        trainee.reader.cues([each.context for each in part], style)
        for part, style in ((examples, False), (written, True))
    ]
    return _Table(trainee.reader.summaries([each.context for each in both]), torch.cat(cues), trainee.labels(both))


def train_heads(
    trainee: Trainee,
    esconv: Sequence[Dialogue],
    written: Sequence[Example],
    valid: Sequence[Dialogue],
    run_folder: Path,
) -> None:
    chance, network = random.Random(0), trainee.network
    aligner = network.aligner
    # Users often give no situation and no strategy labels.
    human = [each.without(chance.random() < 0.3, chance.random() < 0.05) for each in all_examples(esconv, joined=False)]
    ours = [each.without(chance.random() < 0.8, chance.random() < 0.1) for each in written]
    train, held_out = _table(trainee, human, ours), _table(trainee, all_examples(valid, joined=False))

    def loss(rows: list[int]) -> Tensor:
        labels = Labels(*(column[rows] for column in vars(train.labels).values()))
        with torch.autocast(trainee.device.type, enabled=False):
            *_, losses = network.align(train.summaries[rows], train.cues[rows], labels)
        size = aligner.emotion_head.weight.square().sum() + aligner.strategy_head.weight.square().sum()
        return losses.total() + WEIGHT_DECAY * size

    def validate() -> float:
        return network.align(held_out.summaries, held_out.cues, held_out.labels)[2].total().item()

    rows = range(len(train.cues))
    batches = [batch for epoch in range(EPOCHS) for batch in length_batches(rows, lambda _: 0, 128, epoch)]
    rates = {"transition_logits": 5e-2, "cue_head": 5e-3, "bias": 1e-2}
    fit(Job(aligner, batches, loss, validate, 4e-4, rates, validations=1), run_folder, trainee.device)
    _calibrate(trainee, held_out)


@torch.no_grad()
def _calibrate(trainee: Trainee, held_out: _Table) -> None:
    """Folds one temperature into each head, and chooses --raw's correction for class priors."""
    aligner, labels = trainee.network.aligner, held_out.labels
    log_p_e, log_p_g = aligner(held_out.summaries, held_out.cues)
    heads: list[tuple[list[nn.Module], Tensor, Tensor]] = [
        ([aligner.emotion_head], log_p_e, labels.seeker_emotion),
        ([aligner.strategy_head, aligner.cue_head[-1]], log_p_g, labels.strategy),
    ]
    for layers, log_p, truth in heads:
        _, sharpness = min((cross_entropy(step / 20 * log_p, truth).item(), step / 20) for step in range(10, 41))
        for weight in nn.ModuleList(layers).parameters():
            weight.mul_(sharpness)

    _, log_p_g = aligner(held_out.summaries, held_out.cues)
    log_prior = (labels.strategy.bincount(minlength=len(STRATEGIES)) + 1).log()

    def f1(correction: Tensor) -> float:
        predicted = (log_p_g + correction).argmax(-1).cpu()
        return sum(f1_score(labels.strategy.cpu(), predicted, average=kind) for kind in ("macro", "weighted"))

    best = max((-step / 10 * (log_prior - log_prior.mean()) for step in range(11)), key=f1)
    trainee.network.config.prior_correction = tuple(round(value, 4) for value in best.tolist())
