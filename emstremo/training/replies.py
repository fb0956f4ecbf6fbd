"""Samples a trained model's replies as users get them, and measures how they follow the post and the controls."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import mean
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tqdm import tqdm

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.corpus import Dialogue, Example
from emstremo.labels import EMOTIONS, SAFETY, STRATEGIES
from emstremo.safety.filter import ReplyFilter

SUBSTANTIAL_WORDS = 8
TONES = ("sadness", "admiration", "optimism", "gratitude", "caring", "joy")
TONE_EVERY = 2

Record = dict[str, Any]


def strategy_judge(train: Sequence[Dialogue]) -> Any:
    """Recognises a reply's strategy. For measuring only: never train, filter or rerank with it."""
    lines = [line for dialogue in train for line in dialogue.dialog if line.speaker == "sys"]
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[\w']+|[?!]", min_df=2, sublinear_tf=True)
    judge = make_pipeline(words, LogisticRegression(class_weight="balanced", max_iter=1000))
    return judge.fit([line.text for line in lines], [line.strategy for line in lines])


def sample_replies(supporter: Emstremo, examples: Sequence[Example], forced: int) -> list[Record]:
    """Each context in Auto and in the next `forced` strategies in turn; some also in Auto with another tone."""
    records, strategies, tones = [], cycle(STRATEGIES), cycle(TONES)
    for number, example in enumerate(tqdm(examples, desc="replies", mininterval=2)):
        request = Request(**dict(example.context), seed=number)
        if (verdict := supporter.screen(request)).reply:
            continue
        controls: list[tuple[str | None, str | None]] = [(None, None)]
        controls += [(strategy, None) for strategy in islice(strategies, forced)]
        controls += [(None, next(tones))] if number % TONE_EVERY == 0 else []
        filters = [ReplyFilter() for _ in controls]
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
    return records


def _specificity(supporter: Emstremo, records: Sequence[Record]) -> float | None:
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


def reply_figures(supporter: Emstremo, judge: Any, records: Sequence[Record]) -> dict[str, Any]:
    forced, toned = ([record for record in records if record[control]] for control in ("forced", "tone"))
    auto = [record for record in records if not (record["forced"] or record["tone"])]
    wanted = [record["forced"] for record in forced]
    obeyed = judge.predict([record["text"] for record in forced]) == wanted
    return {
        "forced_replies": len(forced),
        "obedience": obeyed.mean(),
        "obedience_by_strategy": {
            name: obeyed[[each == name for each in wanted]].mean() for name in STRATEGIES if name in wanted
        },
        "auto_replies": len(auto),
        "specificity_in_auto": _specificity(supporter, auto),
        "specificity_when_forced": _specificity(supporter, forced),
        "filter_fired_in_auto": mean(bool(record["stopped"]) for record in auto),
        "filter_fired_when_forced": mean(bool(record["stopped"]) for record in forced),
        "filter_gave_up": mean(record["strategy"] == SAFETY for record in records),
        "auto_replies_stopped_by_reason": Counter(reason for record in auto for reason in record["stopped"]),
    } | (_tone_figures(supporter, auto, toned) if toned else {})
