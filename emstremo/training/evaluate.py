"""Measures a trained model on an ESConv split: its heads, its perplexity, and its replies."""

import random
from collections import Counter
from collections.abc import Sequence
from math import exp
from statistics import mean
from typing import Any

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from torch import Tensor
from tqdm import tqdm

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.labels import SAFETY, STRATEGIES
from emstremo.model.losses import emotion_divergence
from emstremo.safety.filter import ReplyFilter
from emstremo.training.corpus import Dialogue, Example, all_examples
from emstremo.training.trainee import labels_of

MEAN_EMOTION_REPLIES = 3000
SUBSTANTIAL_WORDS = 8


def strategy_judge(train: Sequence[Dialogue]) -> Any:
    """Recognises a reply's strategy. For measuring only: never train, filter or rerank with it."""
    lines = [line for dialogue in train for line in dialogue.dialog if line.speaker == "sys"]
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[\w']+|[?!]", min_df=2, sublinear_tf=True)
    judge = make_pipeline(words, LogisticRegression(class_weight="balanced", max_iter=1000))
    return judge.fit([line.text for line in lines], [line.strategy for line in lines])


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
def perplexity(supporter: Emstremo, examples: Sequence[Example], window: int | None = None) -> float:
    total = count = 0.0
    for example in tqdm(examples, desc="perplexity", mininterval=2):
        replies = supporter.reader.replies([example.reply])
        contexts = supporter.reader.contexts([example.context], window=window)
        losses = supporter.network(contexts, labels_of([example], supporter.labeller), replies)
        total, count = total + losses.generation.item() * int(replies.lengths), count + int(replies.lengths)
    return exp(total / count)


def sample_replies(supporter: Emstremo, examples: Sequence[Example]) -> list[dict[str, Any]]:
    """Each context answered as users get it: in Auto, then in each strategy."""
    records = []
    for seed, example in enumerate(tqdm(examples, desc="replies", mininterval=2)):
        for number, strategy in enumerate((None, *STRATEGIES)):
            request = Request(**dict(example.context), strategy=strategy, seed=9 * seed + number)
            verdict, reply_filter = supporter.screen(request), ReplyFilter()
            if verdict.reply:
                break
            *_, turn = supporter.write(request, verdict, reply_filter)
            answer = {"forced": strategy, "strategy": turn.strategy, "text": turn.text, "stopped": reply_filter.stopped}
            records.append({"context": example.context.model_dump(), "post": example.context.last_post(), **answer})
    return records


def reply_figures(supporter: Emstremo, judge: Any, records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    forced, auto = ([record for record in records if bool(record["forced"]) == flag] for flag in (True, False))
    obeyed = judge.predict([record["text"] for record in forced]) == [record["forced"] for record in forced]

    posts = list(
        dict.fromkeys(record["post"] for record in records if len(record["post"].split()) >= SUBSTANTIAL_WORDS)
    )
    chance, specific = random.Random(0), []
    for record in (record for record in records if record["post"] in posts and len(posts) >= 10):
        others = chance.sample([post for post in posts if post != record["post"]], 9)
        vectors = supporter.reader.sentence_vectors([record["text"], record["post"], *others])
        specific.append(int((vectors[1:] @ vectors[0]).argmax()) == 0)
    return {
        "forced_replies": len(forced),
        "obedience": obeyed.mean(),
        "obedience_by_strategy": {
            name: obeyed[[each["forced"] == name for each in forced]].mean() for name in STRATEGIES
        },
        "specificity": mean(specific) if specific else None,
        "auto_replies": len(auto),
        "filter_fired_in_auto": mean(bool(record["stopped"]) for record in auto),
        "filter_fired_when_forced": mean(bool(record["stopped"]) for record in forced),
        "filter_gave_up": mean(record["strategy"] == SAFETY for record in records),
        "replies_stopped_by_reason": Counter(reason for record in records for reason in record["stopped"]),
    }
