"""Times a chat through Python, the command line and the page, beside stock generate() on the same backbone.

python benchmarks/turns.py [MODEL ...]
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import mean, median
from time import perf_counter
from typing import Any

import torch
from playwright.sync_api import sync_playwright
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import MAX_CHARACTERS, Message, Request
from emstremo.model.checkpoint import shipped_models
from emstremo.ui.models import Models, Queue
from emstremo.ui.server import launch

WARM_UP = "Good evening, is this a good time to talk?"
POSTS = (
    "The bakery where I have worked for nine years is closing at the end of the month.",
    "The owner told us on Friday. I keep doing sums in my head instead of sleeping.",
    "yeah. and my sister thinks i should have seen it coming, which does not help",
    "I suppose I am good at the early shifts and at training the new people. But the other bakeries near us are all "
    "chains, and they want online forms and a certificate that I never got, and every time I open the laptop I end "
    "up closing it again and cleaning the kitchen instead.",
    "What would you do first?",
)

Answer = Callable[[list[Message]], Iterator[str]]  # yields the reply so far, each time that more shows


@contextmanager
def python(models: Models) -> Iterator[Answer]:
    yield lambda messages: (turn.text for turn in models.first.stream(Request(messages=messages, seed=0)))


@contextmanager
def command_line(models: Models) -> Iterator[Answer]:
    command = [sys.executable, "-m", "emstremo", "reply", "--model", str(models.folders[models.default])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def answer(messages: list[Message]) -> Iterator[str]:
            assert process.stdin and process.stdout
            print(Request(messages=messages, seed=0).model_dump_json(), file=process.stdin, flush=True)
            yield json.loads(process.stdout.readline())["text"]

        yield answer


@contextmanager
def page(models: Models) -> Iterator[Answer]:
    server = launch(models, Queue())
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(str(server.local_url))

        def answer(messages: list[Message]) -> Iterator[str]:
            tab.wait_for_selector("body.ready:not(.busy)")
            reply = tab.locator(".supporter p").nth(tab.locator(".supporter").count())
            tab.get_by_label("Your message").fill(messages[-1].content)
            tab.keyboard.press("Enter")
            tab.wait_for_function(f"document.querySelectorAll('.seeker + .supporter').length > {len(messages) // 2}")
            yield reply.inner_text()
            tab.wait_for_function("!document.body.classList.contains('busy')")
            yield reply.inner_text()

        yield answer
    server.close(verbose=False)


def stock_seconds(supporter: Emstremo, backbone: Any, messages: list[Message], reply: str) -> float:
    """generate() in fp32 on the same prompt, for as many tokens as the reply has."""
    tokens = supporter.reader.contexts([Request(messages=messages)]).tokens
    count = len(supporter.reader.prompter.reply(reply))
    start = perf_counter()
    backbone.generate(tokens, min_new_tokens=count, max_new_tokens=count, do_sample=True, num_beams=1)
    return perf_counter() - start


def time_chat(supporter: Emstremo, backbone: Any, answer: Answer, label: str) -> list[float]:
    """Mean seconds to the first words, for the whole turn, and for stock generate()."""
    messages: list[Message] = []
    rows = []
    for post in (WARM_UP, *POSTS):
        # The label keeps one interface from finding the last one's work in a cache.
        messages.append(Message(role="user", content=f"{post} ({label})"))
        start = perf_counter()
        shown = [(perf_counter() - start, text) for text in answer(messages)]
        (first, _), (whole, reply) = shown[0], shown[-1]
        rows.append((first, whole, stock_seconds(supporter, backbone, messages, reply)))
        messages.append(Message(role="assistant", content=reply))
    return [mean(column) for column in zip(*rows[1:], strict=True)]


def guard_milliseconds(supporter: Emstremo, text: str) -> float:
    start = perf_counter()
    supporter.screen(Request(messages=[Message(role="user", content=text)]))
    return 1000 * (perf_counter() - start)


def main(names: list[str]) -> None:
    print("| model | through | first words, s | turn, s | stock, s | stock / turn |\n|---|---|---|---|---|---|")
    for name in names or shipped_models():
        models = Models(name)
        supporter = models.first
        loader = AutoModelForCausalLM if supporter.reader.causal else AutoModelForSeq2SeqLM
        backbone = supporter.network.config.backbone.load(loader).to(supporter.network.device)
        for number, interface in enumerate((python, command_line, page)):
            with interface(models) as answer:
                first, whole, stock = time_chat(supporter, backbone, answer, str(number))
            through = interface.__name__.replace("_", " ")
            print(f"| {name} | {through} | {first:.2f} | {whole:.2f} | {stock:.2f} | {stock / whole:.2f} |", flush=True)

    ordinary = median(guard_milliseconds(supporter, f"{post} {'!' * count}") for post in POSTS for count in (1, 2))
    longest = " ".join(f"On day {day}, {POSTS[day % 3]}".replace(". ", ", ") for day in range(300))[:MAX_CHARACTERS]
    print(f"\nThe guard: {ordinary:.0f} ms a message, {guard_milliseconds(supporter, longest):.0f} ms at the limit.")
    print(f"On {supporter.network.device}, with {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    main(sys.argv[1:])
