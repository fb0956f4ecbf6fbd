"""Samples a trained model's replies as users get them, and measures how they follow the post and the controls."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import mean
from typing import Any

from pydantic import BaseModel
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Turn
from emstremo.corpus import Dialogue
from emstremo.evaluation.intervals import mean_of, with_intervals
from emstremo.evaluation.targets import Target
from emstremo.labels import EMOTIONS, SAFETY, STRATEGIES
from emstremo.safety.filter import ReplyFilter

SUBSTANTIAL_WORDS = 8
TONES = ("sadness", "admiration", "optimism", "gratitude", "caring", "joy")
TONE_EVERY = 2

Record = dict[str, Any]


class Sampled(BaseModel):
    """All the replies to one context; none if the guard answered it."""

    replies: list[Record] = []
    dialogue: int = 0


def fitted_judge(texts: Sequence[str], labels: Sequence[str]) -> Any:
    """Recognises a reply's label. For measuring only: never train, filter or rerank with it."""
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[\w']+|[?!]", min_df=2, sublinear_tf=True)
    return make_pipeline(words, LogisticRegression(class_weight="balanced", max_iter=1000)).fit(texts, labels)


def sample_replies(
    supporter: Emstremo[Turn], targets: Sequence[Target], forced: int, done: int
) -> Iterator[list[Sampled]]:
    """Each context but the first `done`, in Auto and in `forced` strategies; some also in Auto with another tone."""
    for number, target in islice(enumerate(targets), done, None):
        request, example = target.request(number), target.example
        if (verdict := supporter.screen(request)).reply:
            yield [Sampled()]
            continue
        controls: list[tuple[str | None, str | None]] = [(None, None)]
        controls += [(STRATEGIES[(number * forced + at) % len(STRATEGIES)], None) for at in range(forced)]
        controls += [(None, TONES[number // TONE_EVERY % len(TONES)])] if number % TONE_EVERY == 0 else []
        filters, records = [ReplyFilter() for _ in controls], []
        replies = [
            supporter.prepare(request.model_copy(update={"strategy": strategy, "system_emotion": tone}), verdict, each)
            for (strategy, tone), each in zip(controls, filters, strict=True)
        ]
        supporter.start(replies)
        for (strategy, tone), reply_filter, reply in zip(controls, filters, replies, strict=True):
            turn = reply.whole()
            asked = {"number": number, "context": example.context.model_dump(), "post": example.context.last_post()}
            answer = {"forced": strategy, "tone": tone, "strategy": turn.strategy, "text": turn.text}
            records.append(asked | answer | {"stopped": reply_filter.stopped, "human_reply": example.reply})
        yield [Sampled(replies=records, dialogue=target.dialogue)]


def specificity(supporter: Emstremo, records: Sequence[Record]) -> float | None:
    records = [record for record in records if len(record["post"].split()) >= SUBSTANTIAL_WORDS]
    posts, chance, nearest = sorted({record["post"] for record in records}), random.Random(0), []
    if len(posts) < 10:
        return None
    for record in records:
        others = chance.sample([post for post in posts if post != record["post"]], 9)
        vectors = supporter.reader.sentence_vectors([record["text"], record["post"], *others])
        nearest.append(int((vectors[1:] @ vectors[0]).argmax()) == 0)
    return mean(nearest)


def _tone_figures(supporter: Emstremo, auto: Sequence[Record], toned: Sequence[Record]) -> dict[str, float]:
    """The labeller's probability of the tone asked for, without and with the override."""
    plain = {record["number"]: record["text"] for record in auto}
    readings = [
        supporter.labeller([plain[record["number"]], record["text"]])[:, EMOTIONS.index(record["tone"])].tolist()
        for record in toned
    ]
    return {
        "toned_replies": len(readings),
        "tone_before": mean(before for before, _ in readings),
        "tone_after": mean(after for _, after in readings),
        "tone_rose": mean(after > before + 0.001 for before, after in readings),
    }


def reply_figures(supporter: Emstremo[Turn], train: Sequence[Dialogue], sampled: Sequence[Sampled]) -> dict[str, Any]:
    lines = [line for dialogue in train for line in dialogue.dialog if line.speaker == "sys"]
    judge = fitted_judge([line.text for line in lines], [str(line.strategy) for line in lines])
    records: list[Record] = [record | {"dialogue": each.dialogue} for each in sampled for record in each.replies]
    forced, toned = ([record for record in records if record[control]] for control in ("forced", "tone"))
    auto = [record for record in records if not (record["forced"] or record["tone"])]
    wanted = [record["forced"] for record in forced]
    obeyed = judge.predict([record["text"] for record in forced]) == wanted
    return {
        "forced_replies": len(forced),
        **with_intervals({"obedience": mean_of(obeyed)}, [record["dialogue"] for record in forced]),
        "obedience_by_strategy": {
            name: obeyed[[each == name for each in wanted]].mean() for name in STRATEGIES if name in wanted
        },
        "auto_replies": len(auto),
        "specificity_in_auto": specificity(supporter, auto),
        "specificity_when_forced": specificity(supporter, forced),
        "filter_fired_in_auto": mean(bool(record["stopped"]) for record in auto),
        "filter_fired_when_forced": mean(bool(record["stopped"]) for record in forced),
        "filter_gave_up": mean(record["strategy"] == SAFETY for record in records),
        "auto_replies_stopped_by_reason": Counter(reason for record in auto for reason in record["stopped"]),
    } | (_tone_figures(supporter, auto, toned) if toned else {})
