"""What the training dialogues themselves say of the transition matrices, and how firmly."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from torch import Tensor

from emstremo.corpus import Dialogue, examples_of
from emstremo.evaluation.intervals import resampled
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGIES
from emstremo.storage import EVIDENCE, write_files


def save_evidence(
    folder: Path, dialogues: Sequence[Dialogue], joined: bool, labeller: Callable[[list[str]], Tensor]
) -> None:
    """With each dialogue's own label as p^e, the matrices that minimise Eq 6 are plain means of the replies' emotions.

    Saves those, and for each pair of strategies the share of resamples in which a cell is higher in the first.
    """
    examples = [(number, each) for number, dialogue in enumerate(dialogues) for each in examples_of(dialogue, joined)]
    sums = np.zeros((len(dialogues), len(STRATEGIES), len(SEEKER_EMOTIONS), len(EMOTIONS)))
    for (number, each), tone in zip(examples, labeller([each.reply for _, each in examples]).tolist(), strict=True):
        sums[number, STRATEGIES.index(each.strategy), SEEKER_EMOTIONS.index(each.seeker_emotion)] += tone
    totals = np.tensordot(np.vstack([np.ones(len(dialogues)), resampled(range(len(dialogues)))]), sums, 1)
    with np.errstate(invalid="ignore"):  # a row with no replies is NaN, and so higher than nothing
        counted, *again = totals / totals.sum(-1, keepdims=True)
    higher = np.mean([matrices[:, None] > matrices for matrices in again], axis=0)
    arrays = {"counted": counted.astype(np.float32), "higher": higher.astype(np.float32)}
    write_files(folder, {EVIDENCE: safetensors.numpy.save(arrays)})
