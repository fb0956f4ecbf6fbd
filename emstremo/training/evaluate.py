"""Measures a trained model on an ESConv split: its heads and its perplexity."""

import random
from collections import Counter
from collections.abc import Sequence
from math import exp
from statistics import mean

import torch
from sklearn.metrics import f1_score
from torch import Tensor
from tqdm import tqdm

from emstremo.chat.supporter import Emstremo
from emstremo.model.losses import emotion_divergence
from emstremo.training.corpus import Dialogue, Example, all_examples
from emstremo.training.trainee import labels_of

MEAN_EMOTION_REPLIES = 1000


def calibration_error(probabilities: Tensor, truth: Tensor) -> float:
    """The gap between confidence and accuracy, averaged over ten bins of confidence."""
    confidence, predicted = probabilities.max(-1)
    gaps = confidence.new_zeros(10).index_add(
        0, (10 * confidence).long().clamp(max=9), confidence - (predicted == truth).float()
    )
    return (gaps.abs().sum() / len(truth)).item()


@torch.inference_mode()
def head_figures(supporter: Emstremo, train: Sequence[Dialogue], examples: Sequence[Example]) -> dict[str, float]:
    network, reader = supporter.network, supporter.reader
    examples = sorted(examples, key=lambda example: len(example.context.messages))  # less padding
    labels = labels_of(examples, supporter.labeller)
    summaries = []
    for start in tqdm(range(0, len(examples), 8), desc="heads", mininterval=2):
        batch = [example.context for example in examples[start : start + 8]]
        summaries.append(reader.summaries(batch) if reader.causal else network.read(reader.contexts(batch)).h)
    h, cues = torch.cat(summaries), reader.cues([example.context for example in examples], False)
    log_p_e, log_p_g = network.aligner(h, cues)
    *_, losses = network.align(h, cues, labels)
    predicted = (log_p_g + log_p_g.new_tensor(network.config.prior_correction)).argmax(-1).cpu()

    known = all_examples(train)
    sample = random.Random(0).sample(known, min(len(known), MEAN_EMOTION_REPLIES))
    corpus_mean = supporter.labeller([example.reply for example in sample]).mean(0).expand_as(labels.reply_emotion)
    majority = Counter(dialogue.emotion_type for dialogue in train).most_common(1)[0][0]
    return {
        "targets": len(examples),
        "strategy_macro_f1": f1_score(labels.strategy.cpu(), predicted, average="macro"),
        "strategy_weighted_f1": f1_score(labels.strategy.cpu(), predicted, average="weighted"),
        "strategy_calibration_error": calibration_error(log_p_g.exp(), labels.strategy),
        "emotion_accuracy": (log_p_e.argmax(-1) == labels.seeker_emotion).float().mean().item(),
        "emotion_majority_accuracy": mean(example.seeker_emotion == majority for example in examples),
        "emotion_calibration_error": calibration_error(log_p_e.exp(), labels.seeker_emotion),
        "system_emotion_kl": losses.system_emotion.item(),
        "corpus_mean_kl": emotion_divergence(corpus_mean, labels.reply_emotion).item(),
    }


@torch.inference_mode()
def perplexity(supporter: Emstremo, examples: Sequence[Example]) -> float:
    total = count = 0.0
    for example in tqdm(examples, desc="perplexity", mininterval=2):
        replies = supporter.reader.replies([example.reply])
        contexts = supporter.reader.contexts([example.context])
        losses = supporter.network(contexts, labels_of([example], supporter.labeller), replies)
        total, count = total + losses.generation.item() * int(replies.lengths), count + int(replies.lengths)
    return exp(total / count)
