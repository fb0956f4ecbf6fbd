"""Table 1's figures, in percent, by the authors' protocol. Each is a function of the replies' weights."""

import re
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np
from nltk import NLTKWordTokenizer, ngrams
from nltk.translate.bleu_score import brevity_penalty, modified_precision
from rouge_score.rouge_scorer import RougeScorer
from sklearn.feature_extraction.text import CountVectorizer

from emstremo.evaluation.intervals import Measure, Weights, mean_of

ROUGE_BETA = 1.2

Words = list[str]


def words_of(text: str) -> Words:
    return NLTKWordTokenizer().tokenize(" ".join(re.findall(r"[\w']+|[.,!?;]", text)).lower())


def _bleus(replies: Sequence[Words], references: Sequence[Words]) -> dict[str, Measure]:
    """NLTK's corpus BLEU with smoothing method 3, from counts taken once: a bootstrap needs it a thousand times."""
    pairs = list(zip(replies, references, strict=True))
    precisions = [[modified_precision([reference], reply, n) for n in (1, 2, 3, 4)] for reply, reference in pairs]
    matched = np.array([[each.numerator for each in row] for row in precisions])
    possible = np.array([[each.denominator for each in row] for row in precisions])
    lengths = np.array([(len(reference), len(reply)) for reply, reference in pairs])

    def bleu(order: int, weights: Weights) -> float:
        hits = (weights @ matched)[:order]
        smoothed = np.where(hits > 0, hits, 0.5 ** np.cumsum(hits == 0)) / (weights @ possible)[:order]
        return 100 * brevity_penalty(*weights @ lengths) * np.exp(np.log(smoothed).mean()) if hits[0] else 0.0

    return {f"B-{order}": partial(bleu, order) for order in (1, 2, 3, 4)}


def _rouge_l(replies: Sequence[Words], references: Sequence[Words]) -> Measure:
    scorer, squared = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=list)), ROUGE_BETA**2
    scores = [scorer.score(*pair)["rougeL"] for pair in zip(references, replies, strict=True)]
    return mean_of([100 * (1 + squared) * p * r / (r + squared * p) if p else 0 for p, r, _ in scores])


def _distinct(replies: Sequence[Words], n: int) -> Measure:
    if all(len(words) < n for words in replies):
        return lambda _: 0.0
    counts = CountVectorizer(analyzer=lambda words: ngrams(words, n)).fit_transform(replies).T.tocsr()
    return lambda weights: 100 * np.count_nonzero(totals := counts @ weights) / max(1, totals.sum())


def variety(replies: Sequence[str]) -> dict[str, Measure]:
    words = [words_of(reply) for reply in replies]
    return {"D-1": _distinct(words, 1), "D-2": _distinct(words, 2), "length": mean_of([len(each) for each in words])}


def overlap(replies: Sequence[str], references: Sequence[str]) -> dict[str, Measure]:
    ours, theirs = ([words_of(text) for text in texts] for texts in (replies, references))
    return _bleus(ours, theirs) | {"R-L": _rouge_l(ours, theirs)} | variety(replies)
