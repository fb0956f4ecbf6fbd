"""The ways that users call Emstremo. Each answers a conversation, and says how long that took."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import openai
from playwright.sync_api import Page, sync_playwright

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Message, Request

EMSTREMO = [sys.executable, "-m", "emstremo"]

# Resolves in the browser, a frame after the first words and after the last plot.
_TIMED_SEND = """() => new Promise((resolve) => {
  const replies = () => document.querySelectorAll("#transcript .supporter").length;
  const [before, start] = [replies(), performance.now()];
  let first;
  const watcher = new MutationObserver(() => {
    if (replies() > before) first ??= performance.now();
    if (!first || document.body.classList.contains("busy")) return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve([first - start, performance.now() - start])));
  });
  watcher.observe(document.querySelector("#transcript"), { childList: true });
  watcher.observe(document.body, { attributes: true });
  document.querySelector("#send").click();
})"""


@dataclass
class Timed:
    first_words: float
    whole: float
    reply: Message
    seed: int


Answer = Callable[[list[Message], int], Timed]


def python(supporter: Emstremo) -> Answer:
    def answer(messages: list[Message], seed: int) -> Timed:
        start = perf_counter()
        shown = [(perf_counter() - start, turn) for turn in supporter.stream(Request(messages=messages, seed=seed))]
        return Timed(shown[0][0], perf_counter() - start, shown[-1][1].as_message(), seed)

    return answer


@contextmanager
def command_line(model: str) -> Iterator[Answer]:
    with subprocess.Popen(
        [*EMSTREMO, "reply", "--model", model], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:

        def answer(messages: list[Message], seed: int) -> Timed:
            assert process.stdin and process.stdout
            start = perf_counter()
            process.stdin.write(Request(messages=messages, seed=seed).model_dump_json().encode() + b"\n")
            process.stdin.flush()
            turn, seconds = json.loads(process.stdout.readline()), perf_counter() - start
            return Timed(
                seconds, seconds, Message(role="assistant", content=turn["text"], strategy=turn.get("strategy")), seed
            )

        yield answer


@contextmanager
def server(model: str) -> Iterator[tuple[str, int]]:
    """Its address and its process."""
    command, environment = [*EMSTREMO, "serve", "--model", model], os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1], process.pid
        finally:
            process.kill()


def http(url: str, model: str) -> Answer:
    client = openai.OpenAI(base_url=f"{url}v1", api_key="none")

    def answer(messages: list[Message], seed: int) -> Timed:
        start = perf_counter()
        sent: Any = [message.model_dump() for message in messages]
        stream: Any = client.chat.completions.create(model=model, messages=sent, seed=seed, stream=True)
        chunks = [(perf_counter() - start, chunk) for chunk in stream]
        text = "".join(chunk.choices[0].delta.content or "" for _, chunk in chunks)
        reply = Message(role="assistant", content=text, strategy=chunks[-1][1].emstremo.get("strategy"))
        return Timed(chunks[1][0], chunks[-1][0], reply, seed)

    return answer


@contextmanager
def browser_tab(url: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1366, "height": 768}
        )
        tab.set_default_timeout(300_000)
        tab.goto(url)
        tab.wait_for_selector("body.ready")
        yield tab


def page(tab: Page) -> Answer:
    """The page draws its own seeds."""

    def answer(messages: list[Message], _: int) -> Timed:
        if len(messages) == 1:
            tab.get_by_role("button", name="New chat").click()
            tab.wait_for_selector(".welcome")
        tab.get_by_label("Your message").fill(messages[-1].content)
        tab.wait_for_timeout(100)  # typing is not part of the turn
        first, whole = tab.evaluate(_TIMED_SEND)
        last = json.loads(tab.evaluate("sessionStorage.getItem('emstremo-chat')"))["session"]["exchanges"][-1]
        reply = Message(role="assistant", content=last["turn"]["text"], strategy=last["turn"]["strategy"])
        return Timed(first / 1000, whole / 1000, reply, last["seed"])

    return answer
