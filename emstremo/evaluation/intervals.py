"""Bootstrap intervals. A dialogue's targets are not independent, so whole dialogues are resampled."""

from collections.abc import Callable, Mapping, Sequence
from math import exp
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000

Weights = NDArray[Any]  # how often each row counts
Measure = Callable[[Weights], float]


def resampled(dialogues: Sequence[int]) -> Weights:
    """(RESAMPLES, rows). The same rows always get the same draws, so two systems can be compared in pairs."""
    names, owners = np.unique(dialogues, return_inverse=True)
    return np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)[:, owners]


def mean_of(values: ArrayLike) -> Measure:
    column = np.asarray(values, dtype=float)
    return lambda weights: float(np.average(column, weights=weights))


def perplexity_of(surprises: Sequence[Sequence[float]]) -> Measure:
    """Each row holds its tokens' negative log probabilities."""
    totals, counts = np.array([(sum(row), len(row)) for row in surprises]).T
    return lambda weights: exp(weights @ totals / (weights @ counts))


def differences(ours: Mapping[str, Measure], theirs: Mapping[str, Measure]) -> dict[str, Measure]:
    def difference(name: str) -> Measure:
        return lambda weights: ours[name](weights) - theirs[name](weights)

    return {name: difference(name) for name in ours if name in theirs}


def with_intervals(measures: Mapping[str, Measure], dialogues: Sequence[int]) -> dict[str, Any]:
    """Each figure by its name, and their 95% intervals under `intervals`."""
    draws, figures, intervals = resampled(dialogues), {}, {}
    for name, measure in measures.items():
        value = measure(np.ones(len(dialogues), dtype=int))
        low, middle, high = np.percentile([measure(weights) for weights in draws], [2.5, 50, 97.5])
        # Centred on the figure: a resample repeats replies, which would pull Distinct far down.
        figures[name], intervals[name] = round(value, 4), [round(value + end - middle, 4) for end in (low, high)]
    return {**figures, "intervals": intervals}
