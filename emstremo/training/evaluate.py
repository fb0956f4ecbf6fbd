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
from emstremo.conversation import Request
from emstremo.corpus import Dialogue, Example, all_examples
from emstremo.model.losses import emotion_divergence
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
    labels, contexts = labels_of(examples, supporter.labeller), [example.context for example in examples]
    progress = tqdm(contexts, desc="heads", mininterval=2)
    h = torch.cat([supporter.loaded.runtime.read(reader.contexts([context])).h for context in progress])
    cues = reader.cues(contexts, False)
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


def perplexity(supporter: Emstremo, examples: Sequence[Example]) -> float:
    """Of the gold replies under their strategies, in the runtime that serves."""
    surprises = []
    for example in tqdm(examples, desc="perplexity", mininterval=2):
        request = Request(**dict(example.context), strategy=example.strategy)
        for token, output in supporter.reread(request, example.reply):
            surprises.append(-output.logits.float().log_softmax(-1)[token].item())
    return exp(mean(surprises))
