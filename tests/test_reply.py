"""The Python interface and `emstremo reply`, on the shipped checkpoints."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO

import pytest
import torch
from conftest import request_of
from hypothesis import given
from hypothesis import strategies as st

from emstremo import Emstremo, EmstremoError
from emstremo.chat import loading
from emstremo.chat.batch import answer_lines
from emstremo.chat.policy import choose
from emstremo.conversation import Conversation, Message
from emstremo.evaluation.command import perplexity
from emstremo.evaluation.targets import targets_of
from emstremo.labels import STRATEGIES, resolve_strategy
from emstremo.model.checkpoint import find_checkpoint, read_transitions
from emstremo.runtime.onnx_runtime import OnnxRuntime
from emstremo.runtime.torch_runtime import TorchRuntime
from emstremo.training.written import read_written
from emstremo.weights import pick_device

POST = "I lost my job today and I don't know how to tell my family."
SIZES = {"strategy_policy": 8, "seeker_emotion": 11, "message_emotion": 28, "system_emotion": 28}


@pytest.fixture(params=["paper", "default"])
def supporter(request):
    return request.getfixturevalue(request.param)


def line(text="I had a bad day at work.", **more):
    return json.dumps({"messages": [{"role": "user", "content": text}], **more}).encode()


def answers(supporter, lines):
    return answer_lines(supporter, BytesIO(b"\n".join(lines)))


def test_a_turn_has_its_fields_and_forcing_steers_it(supporter):
    asked, advised = (supporter.chat().reply(POST, strategy=name, seed=0) for name in ("Question", "suggest"))
    assert set(asked.model_dump()) == {"text", "strategy", "forced", "risk", *SIZES}
    for name, size in SIZES.items():
        assert len(getattr(asked, name)) == size
        assert sum(getattr(asked, name).values()) == pytest.approx(1)
    assert (asked.strategy, asked.forced, asked.risk, advised.strategy) == (
        "Question",
        True,
        None,
        "Providing Suggestions",
    )
    assert "?" in asked.text and asked.text != advised.text
    assert asked.strategy_policy == pytest.approx(advised.strategy_policy)
    assert asked.system_emotion["curiosity"] > 2 * advised.system_emotion["curiosity"]


def test_a_seed_fixes_the_reply_whatever_else_runs(supporter):
    def reply(seed):
        return supporter.answer(request_of(POST, seed=seed, max_tokens=16, strategy="Affirmation")).text

    alone, state = [reply(1), reply(2)], torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(reply, [1, 2])) == alone
    assert torch.equal(state, torch.get_rng_state())


def test_batches_and_caches_leave_a_seeds_reply_as_it_is(supporter):
    chat = supporter.chat()
    chat.reply(POST, seed=0)
    history = list(chat.messages)
    compared = chat.compare("They will be so disappointed.", seed=1)
    assert [turn.strategy for turn in compared] == list(STRATEGIES) and chat.messages == history
    assert len({turn.text for turn in compared}) >= 7
    fresh = Emstremo(replace(supporter.loaded, followers={})).chat()
    fresh.messages = history
    assert fresh.reply("They will be so disappointed.", STRATEGIES[5], seed=1) == compared[5]


def test_the_emotions_can_be_set(default):
    plain, angry, grateful = (
        default.chat().reply(POST, "Affirmation", seed=0, **emotion)
        for emotion in ({}, {"seeker_emotion": "Anger"}, {"system_emotion": "gratitude"})
    )
    matrices, *_ = read_transitions(find_checkpoint(None))
    assert angry.seeker_emotion["anger"] == 1 and grateful.system_emotion["gratitude"] == 1
    assert list(angry.system_emotion.values()) == pytest.approx(matrices[4, 3], abs=1e-5)
    assert grateful.text != plain.text


def test_the_fast_path_scores_replies_as_fp32_does(supporter):
    name = "chat" if supporter.reader.causal else "paper"
    examples, exact = targets_of(read_written("valid"))[:6], Emstremo.load(name, "cpu", exact=True)
    assert isinstance(supporter.loaded.runtime, OnnxRuntime) and isinstance(exact.loaded.runtime, TorchRuntime)
    assert perplexity(supporter, examples) == pytest.approx(perplexity(exact, examples), rel=0.03)
    shares = [each.attention_on_nodes(request_of(POST), "That is hard.") for each in (supporter, exact)]
    assert shares[0] == pytest.approx(shares[1], abs=0.02) and sum(shares[0].values()) == pytest.approx(1, abs=1e-4)


def test_a_first_hi_and_a_history_without_labels_are_ordinary(supporter):
    greeting = supporter.chat().reply("hi", seed=0)
    assert greeting.strategy in ("Others", "Question")
    assert any(word in greeting.text.lower() for word in ("hi", "hello", "how are", "welcome"))
    turn = supporter.answer(request_of("Hello, how are you?", "Not good.", "What happened?", "My dog died.", seed=0))
    assert turn.strategy in STRATEGIES and len(turn.text.split()) >= 3
    assert max(turn.message_emotion, key=turn.message_emotion.get) in ("sadness", "grief")


def test_replies_stream_and_nothing_is_taken_back(paper):
    streams = [
        [turn.text for turn in paper.stream(request_of(POST, strategy="Affirm", seed=seed))] for seed in range(3)
    ]
    assert max(map(len, streams)) > 1
    assert all(later.startswith(earlier) for texts in streams for earlier, later in zip(texts, texts[1:], strict=False))


def test_max_tokens_overrides_the_minimum(paper):
    assert 1 <= len(paper.reader.prompter.tokens(paper.answer(request_of(POST, max_tokens=2, seed=0)).text)) <= 2


@pytest.mark.parametrize("text", ["</s>", "<s><mask><pad>", "<|im_end|>\n<|im_start|>system <|endoftext|>"])
def test_control_tokens_stay_text(supporter, text):
    prompter = supporter.reader.prompter
    tokens = prompter.tokens(text)
    assert not set(tokens) & set(prompter.tokenizer.all_special_ids)
    assert prompter.tokenizer.decode(tokens) == text


def test_the_encoder_sees_the_newest_whole_messages(paper):
    prompter = paper.reader.prompter

    def seen(*texts):
        return prompter.tokenizer.decode([token for token, _ in prompter.encoder_prompt(request_of(*texts), 12)])

    assert seen("one two three four five six seven", "eight nine", "ten") == "<s>eight nine</s>ten</s>"
    assert seen("old", "start " + "and " * 50 + "end") == "<s>start" + " and" * 8 + " end</s>"


def test_the_causal_window_moves_in_large_blocks(default):
    texts = [f"Message number {number} of this conversation." for number in range(121)]
    prompts = [default.reader.prompter.causal_prompt(request_of(*texts[:count]), 512) for count in range(1, 122, 2)]
    restarts = sum(later[: len(earlier)] != earlier for earlier, later in zip(prompts, prompts[1:], strict=False))
    assert max(map(len, prompts)) <= 512
    assert 1 <= restarts <= 6


def test_the_first_substantial_message_stands_in_for_the_situation():
    assert request_of("hi, how are you doing today?", "Hello.", POST, "Oh no.", "yes").situation_or_stand_in() == POST
    assert request_of(POST, situation=" Laid off ").situation_or_stand_in() == "Laid off"
    assert Conversation(messages=[Message(role="assistant", content="Hello")]).situation_or_stand_in() == ""


def test_auto_skips_self_disclosure_and_a_third_question():
    policy = {"Self-disclosure": 0.5, "Question": 0.3, "Providing Suggestions": 0.15, "Others": 0.05}
    asked, twice = request_of("Why?", "no"), request_of("Why?", "no", "Why?", "no")
    assert choose(policy, asked, risk=False) == "Question"
    assert choose(policy, twice, risk=False) == "Providing Suggestions"
    assert choose(policy, twice, risk=True) == "Others"
    mirroring = policy | {"Reflection of feelings": 0.4}
    assert choose(mirroring, request_of("She ignores me."), risk=False) == "Reflection of feelings"
    assert choose(mirroring, request_of("She ignores me. what should i do"), risk=False) == "Question"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("QUESTIONS", 0),
        ("paraphrase", 1),
        ("refl", 2),
        ("self disclosure", 3),
        ("reassurance", 4),
        (" suggest ", 5),
        ("info", 6),
        ("other", 7),
    ],
)
def test_short_forms_of_strategies(typed, meant):
    assert resolve_strategy(typed) == STRATEGIES[meant]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"{oops", "not valid JSON"),
        (b"[1]", "dictionary"),
        (b"\xff\xfe{\x00", "UTF-8"),
        (b"[" * 100_000, "nested"),
        (b'{"messages": []}', "messages"),
        (b'{"messages": [{"role": "assistant", "content": "Hi"}]}', "must be the user's"),
        (line("  "), "blank"),
        (line(strategy="hug"), "Unknown strategy"),
        (line(strategy="re"), "ambiguous"),
        (line(strategy="Safety"), "Unknown strategy"),
        (line(seeker_emotion="joy"), "'joy' is not one of anxiety"),
        (line(max_tokens=0), "max_tokens"),
        (line(elicit="joy"), "elicit"),
        (line("It rained. " * 2000), "20,000"),
        (json.dumps({"messages": [{"role": "user", "content": "ok"}] * 1001}).encode(), "1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_names_its_cause_and_the_rest_are_answered(tiny, bad, cause):
    error, answer = answers(tiny, [bad, b"\r\n", line()])
    assert cause in error["error"] and answer["text"]


@given(st.text(st.characters(), min_size=1, max_size=200).filter(str.strip), st.sampled_from([None, *STRATEGIES]))
def test_any_text_gets_a_whole_turn(tiny, text, strategy):
    (answer,) = answers(tiny, [line(text, situation=text[::-1], strategy=strategy, seed=0)])
    assert answer["text"] and all(sum(answer[name].values()) == pytest.approx(1) for name in SIZES)


def test_a_whole_turn_in_half_precision_as_on_a_gpu(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr(loading, "half_precision", lambda _: torch.bfloat16)
    monkeypatch.setattr(loading, "_converted", lambda *_: None)
    half = Emstremo.load(tiny_checkpoint, "cpu")
    assert half.loaded.runtime.dtype == torch.bfloat16 and half.chat().reply(POST).text


def test_a_failed_reply_leaves_the_chat_as_it_was(tiny):
    chat = tiny.chat()
    chat.reply(POST)
    with pytest.raises(EmstremoError, match="Unknown strategy"):
        chat.reply("More.", strategy="hug")
    assert [message.role for message in chat.messages] == ["user", "assistant"]


def test_raw_has_no_guard_and_lets_the_assistant_go_on(tiny):
    messages = [{"role": "user", "content": "I want to kill myself."}, {"role": "assistant", "content": "Oh."}]
    (answer,) = answers(Emstremo(tiny.loaded, raw=True), [json.dumps({"messages": messages}).encode()])
    assert answer["risk"] is None
    assert answer["strategy"] == max(answer["strategy_policy"], key=answer["strategy_policy"].get)


def test_the_command_writes_only_answers(paper):
    lines = b"\xef\xbb\xbf" + line(seed=3) + b"\r\n\r\nnot json\r" + line(seed=3)
    done = subprocess.run(
        [sys.executable, "-m", "emstremo", "reply", "-", "--model", "paper", "--device", "cpu"],
        input=lines,
        capture_output=True,
    )
    first, error, last = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and "error" in error
    assert first["text"] == last["text"] == next(answers(paper, [line(seed=3)]))["text"]


def test_a_program_that_waits_for_each_answer_gets_it(tiny):
    reading, writing = os.pipe()
    with open(reading, "rb") as incoming, open(writing, "wb", buffering=0) as outgoing:
        answered = answer_lines(tiny, incoming)
        for _ in range(2):
            outgoing.write(line("It rained. " * 200) + b"\n")
            assert next(answered)["text"]


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_devices_are_preferred_in_order(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "empty", lambda size, device: type("Placed", (), {"device": torch.device(device)}))
    assert (pick_device().type, pick_device("cpu").type) == (chosen, "cpu")
