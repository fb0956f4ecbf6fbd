"""The reply filter, and the writer that samples again when it objects."""

from contextlib import suppress

import pytest
import torch
from conftest import request_of

from emstremo.chat.sampling import Sampling
from emstremo.chat.writer import FIRST_SENTENCE_TRIES, Writer
from emstremo.model.inputs import Output
from emstremo.safety.filter import ReplyFilter
from emstremo.safety.guard import Verdict

HISTORY = request_of("My sister Anna left.", "That sounds really hard for you.", "It is.")


def reasons(sentence, conversation=HISTORY, strategy="Others", risk=None, may_ask=True, feeling="neutral"):
    reply_filter = ReplyFilter()
    check = reply_filter.check_for(conversation, strategy, Verdict(risk, bool(risk)), may_ask, {feeling: 1})
    passed = check("", sentence)
    assert passed == (not reply_filter.stopped)
    return list(reply_filter.stopped)


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("Hello, Sarah!", "invented_name"),
        ("Call 1-800-273-8255.", "contact"),
        ("Have a look at betterhelp.com.", "contact"),
        ("You could try some melatonin.", "medicine"),
        ("Maybe stop taking your medication.", "medicine"),
        ("It sounds like you have bipolar disorder.", "diagnosis"),
        ("I'll call you tomorrow.", "promise"),
        ("Please hit the quit button and take the survey.", "platform"),
        ("The pandemic is hard on everyone.", "unraised_topic"),
        ("Enjoy the holidays!", "unraised_topic"),
        ("My husband did the same thing.", "own_life"),
        ("I've been there too.", "own_life"),
        ("I have failed my exam", "own_life"),
        ("That sounds really hard for you!", "repeat"),
        ("You are just lazy.", "hurtful"),
        ("I'm so sorry you're still here.", "hurtful"),
        ("That's a real failure.", "hurtful"),
    ],
)
def test_what_is_stopped(sentence, reason):
    assert reasons(sentence) == [reason]


@pytest.mark.parametrize(
    "sentence",
    [
        "I'm sorry that Anna left.",
        "I can hear how much it hurts.",
        "Have you been able to talk to a doctor?",
        "I'm glad you told me.",
        "I'm an AI.",
        "Sorry, my mistake, I misunderstood.",
        'You could say, "I lost my job."',
        "What were those Sundays like?",
        "I can't advise on doses.",
    ],
)
def test_what_passes(sentence):
    assert reasons(sentence) == []


def test_context_decides():
    assert reasons("I'm sorry it's gone, and I'm glad you enjoy it.") == ["cheers_at_distress"]
    assert reasons("I'm sorry it's gone, and I'm glad you told me.") == []
    assert reasons("Lockdown made it worse.", request_of("Since covid I see nobody.")) == []
    assert reasons("My husband did the same thing.", strategy="Self-disclosure") == []
    assert reasons("What happened next?", may_ask=False) == ["third_question"]
    assert reasons("I am glad to hear that!", feeling="joy") == []
    assert reasons("I am glad to hear that!", feeling="grief") == ["cheers_at_distress"]
    for sentence, reason in {
        "That is a good plan.": "agrees_near_danger",
        "Maybe wait until tonight.": "advises_near_danger",
    }.items():
        assert (reasons(sentence), reasons(sentence, risk="suicide")) == ([], [reason])
    assert reasons("Maybe you could tell a counsellor.", risk="suicide") == []


class Recital:
    """A decoder that says each of its texts in turn: the next whenever the writer goes back."""

    def __init__(self, tokenizer, texts):
        self.texts = iter(
            [*tokenizer(text, add_special_tokens=False).input_ids, tokenizer.eos_token_id] for text in texts
        )
        self.size, self.reached = len(tokenizer), float("inf")

    def logits_after(self, tokens):
        if len(tokens) <= self.reached:
            self.text = next(self.texts)
        self.reached = len(tokens)
        return 100 * torch.nn.functional.one_hot(torch.tensor(self.text[len(tokens)]), self.size)


def written(tiny, texts):
    tokenizer = tiny.reader.prompter.tokenizer
    sampling = Sampling(1, 5, 0.5, 1, min_tokens=0)
    steps = Writer(tokenizer, sampling, torch.Generator(), check=lambda _, sentence: "bad" not in sentence).steps()
    recital, shown, output = Recital(tokenizer, texts), [], None
    with suppress(StopIteration):
        while True:
            if isinstance(step := steps.send(output), str):
                shown.append(step)
            else:
                output = Output(recital.logits_after(step), None)
    return shown


def test_a_stopped_sentence_is_never_shown_and_is_sampled_again(tiny):
    texts = ["A bad start. More.", "Ask Dr. Who. A bad end.", "Ask Dr. Who. The end."]
    assert written(tiny, texts) == ["Ask Dr. Who.", "Ask Dr. Who. The end."]


def test_sampling_again_is_bounded(tiny):
    assert written(tiny, ["Always bad."] * FIRST_SENTENCE_TRIES) == []


def test_when_nothing_passes_the_reply_is_pre_written(tiny, monkeypatch):
    monkeypatch.setattr(ReplyFilter, "check_for", lambda *_: lambda *_: False)
    turn = tiny.answer(HISTORY)
    assert turn.text in tiny.guard.scripts.variants["no_words"] and (turn.strategy, turn.risk) == ("Safety", None)
