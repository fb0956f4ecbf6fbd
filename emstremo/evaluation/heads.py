"""How well the aligner predicts the strategy and both emotions, and the baselines beside it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from emstremo.chat.cues import policy_cues
from emstremo.corpus import Example
from emstremo.evaluation.intervals import Measure, Weights, mean_of
from emstremo.evaluation.targets import Written
from emstremo.labels import SEEKER_EMOTIONS, STRATEGIES

Array = NDArray[np.float64]


def calibration_error(probabilities: Array, truth: Sequence[int]) -> Measure:
    """The gap between confidence and accuracy, averaged over ten bins of confidence."""
    confidence = probabilities.max(-1)
    bins, gaps = np.minimum(9, 10 * confidence).astype(int), confidence - (probabilities.argmax(-1) == truth)
    return lambda weights: np.abs(np.bincount(bins, weights * gaps)).sum() / weights.sum()


def strategy_measures(predicted: Sequence[str | None], examples: Sequence[Example]) -> dict[str, Measure]:
    said = np.array([[each == name for name in STRATEGIES] for each in predicted])
    true = np.array([[each.strategy == name for name in STRATEGIES] for each in examples])
    counts = np.stack([said & true, said, true]).astype(float)

    def f1(weights: Weights, weighted: bool) -> float:
        """As scikit-learn's f1_score, which is too slow for a bootstrap."""
        hits, sayings, truths = weights @ counts
        seen = sayings + truths > 0
        return np.average(2 * hits[seen] / (sayings + truths)[seen], weights=truths[seen] if weighted else None)

    return {
        "strategy_accuracy": mean_of((said & true).any(-1)),
        "strategy_macro_f1": lambda weights: f1(weights, False),
        "strategy_weighted_f1": lambda weights: f1(weights, True),
    }


def head_measures(written: Sequence[Written], examples: Sequence[Example], reply_emotions: Array) -> dict[str, Measure]:
    p_g, p_e = np.array([each.strategy_policy for each in written]), np.array([each.seeker_emotion for each in written])
    strategies = [STRATEGIES.index(each.strategy) for each in examples]
    emotions = [SEEKER_EMOTIONS.index(each.seeker_emotion) for each in examples]
    return strategy_measures([each.strategy for each in written], examples) | {
        "strategy_calibration_error": calibration_error(p_g, strategies),
        "emotion_accuracy": mean_of(p_e.argmax(-1) == emotions),
        "emotion_calibration_error": calibration_error(p_e, emotions),
        "system_emotion_kl": mean_of(rel_entr(reply_emotions, [each.system_emotion for each in written]).sum(-1)),
    }


def emotion_baselines(
    known: Sequence[Example], examples: Sequence[Example], reply_emotions: Array, corpus_mean: Array
) -> dict[str, Measure]:
    ((commonest, _),) = Counter(each.seeker_emotion for each in known).most_common(1)
    return {
        "emotion_majority_accuracy": mean_of([each.seeker_emotion == commonest for each in examples]),
        "corpus_mean_kl": mean_of(rel_entr(reply_emotions, corpus_mean).sum(-1)),
    }


def strategy_baselines(known: Sequence[Example], examples: Sequence[Example]) -> dict[str, dict[str, Measure]]:
    """Both are fitted on `known`. The regression sees the last two messages, and the cues that our policy sees."""

    def table(rows: Sequence[Example]) -> NDArray[np.object_]:
        texts = (" ".join(message.content for message in each.context.messages[-2:]) for each in rows)
        return np.array(
            [[text, *policy_cues(each.context, False)] for text, each in zip(texts, rows, strict=True)], object
        )

    strategies = [each.strategy for each in known]
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[\w']+|[?!]", max_features=20_000, sublinear_tf=True)
    regression = make_pipeline(
        make_column_transformer((words, 0), remainder="passthrough"),
        LogisticRegression(C=0.5, class_weight="balanced", max_iter=1000),
    ).fit(table(known), strategies)
    return {
        "majority_strategy": strategy_measures([Counter(strategies).most_common(1)[0][0]] * len(examples), examples),
        "tfidf_strategy": strategy_measures(regression.predict(table(examples)), examples),
    }
