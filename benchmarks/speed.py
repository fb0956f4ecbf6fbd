"""Times each interface, beside peers on the same backbone: python benchmarks/speed.py [MODEL ...]"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

import peers
import psutil
import torch
from inputs import CHAT, LONG_CHAT, LONG_MESSAGE, OPENERS, WARM_UP
from interfaces import EMSTREMO, Answer, Timed, browser_tab, command_line, http, page, python, server
from playwright.sync_api import Page

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import MAX_CHARACTERS, Message, Request
from emstremo.model.checkpoint import shipped_models
from emstremo.storage import shipped

READING_SECONDS = 0.4  # between turns, and not counted


def seconds(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = perf_counter()
    function(*arguments, **options)
    return perf_counter() - start


def row(name: str, *cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in (name, *cells)),
        "|",
        flush=True,
    )


def table(*heads: str) -> None:
    print()
    row(*heads)
    print("|---" * len(heads) + "|")


def said(text: str) -> Message:
    return Message(role="user", content=text)


def chat(answer: Answer, posts: Sequence[str], seeds: Sequence[int], pause: float = READING_SECONDS) -> list[Timed]:
    answer([said(WARM_UP)], 0)
    messages, turns = [], []
    for post, seed in zip(posts, seeds, strict=False):
        sleep(pause)
        messages.append(said(post))
        turns.append(answer(messages, seed))
        messages.append(turns[-1].reply)
    return turns


def peer_seconds(supporter: Emstremo, generate: peers.Generate, posts: Sequence[str], turns: Sequence[Timed]) -> float:
    """The mean time to write as many tokens as our replies have, from the same prompts."""
    messages, times = [], []
    generate(supporter.reader.prompter.tokens(WARM_UP), 4)
    for post, turn in zip(posts, turns, strict=True):
        messages.append(said(post))
        prompt = supporter.reader.contexts([Request(messages=messages)]).tokens[0].tolist()
        times.append(seconds(generate, prompt, len(supporter.reader.prompter.reply(turn.reply.content))))
        messages.append(turn.reply)
    return mean(times)


def lab_seconds(tab: Page) -> dict[str, float]:
    """From the click until the result shows, after the ten-turn chat."""

    def click(role: Any, name: str, shown: str) -> None:
        tab.get_by_role(role, name=name, exact=True).last.click()
        tab.wait_for_selector(shown)

    def export(path: Path) -> None:
        with tab.expect_download() as saved:
            click("button", "Export JSON", "body")
        saved.value.save_as(path)

    def choose(name: str, path: Path, shown: str) -> None:
        with tab.expect_file_chooser() as chooser:
            click("button", name, "body")
        chooser.value.set_files(path)
        tab.wait_for_selector(shown)

    def look_back() -> None:
        tab.locator(".supporter p").nth(-2).click()
        tab.wait_for_selector(f"#policy-panel >> text=turn {len(CHAT) - 1}")

    times = {
        "Look back": seconds(look_back),
        "Compare": seconds(click, "tab", "Compare", "#compare .card"),
        "Why this tone": seconds(click, "tab", "Why this tone", "#nodes-plot .point"),
        "What if": seconds(click, "tab", "What if", "#what-if-plot .point"),
    }
    click("tab", "This turn", "#policy-panel")
    with TemporaryDirectory() as folder:
        times["Export"] = seconds(export, saved := Path(folder, "chat.json"))
        click("button", "New chat", ".welcome")
        times["Import"] = seconds(choose, "Import", saved, ".answered")
    times["Figure 4, 20 dialogues"] = seconds(click, "tab", "Tone over time", "#course-plot >> text=20 of the project")
    click("tab", "Replay", "#replay")
    dialogues = shipped("assets", "dialogues", "work.jsonl")
    times["Replay, to its first step"] = seconds(choose, "Open a file", dialogues, "#replay-policy-panel .point")
    return times


def aim_seconds(tab: Page) -> dict[str, float]:
    def write(post: str) -> None:
        tab.get_by_label("A new message").fill(post)
        tab.get_by_label("A new message").press("Enter")
        tab.wait_for_selector("#aim-heading .waiting")
        tab.wait_for_selector(".aimed .card")

    tab.get_by_role("tab", name="Aim", exact=True).click()
    return {"The Aim tab's nine replies": median(seconds(write, post) for post in CHAT[:3])}


def crowd_seconds(answer: Answer) -> tuple[float, float]:
    """Thirty at once, and as many one by one. Other endings keep the two out of each other's caches."""
    with ThreadPoolExecutor(len(OPENERS)) as crowd:
        together = seconds(lambda: list(crowd.map(lambda post: answer([said(post)], 0), OPENERS)))
    return together, sum(answer([said(post.replace("This week", "Last week"))], 0).whole for post in OPENERS)


def run(*arguments: str, posts: Sequence[str] = ()) -> float:
    lines = "".join(json.dumps({"messages": [said(post).model_dump()], "seed": 0}) + "\n" for post in posts)
    return seconds(subprocess.run, [*EMSTREMO, *arguments], input=lines, text=True, capture_output=True, check=True)


def measure(model: str) -> None:
    supporter = Emstremo.load(model)
    print(f"\n## {model}, on {supporter.network.device} with {torch.get_num_threads()} threads")
    start = perf_counter()
    with server(model) as (url, process):
        http(url, model)([said(WARM_UP)], 0)
        serving = perf_counter() - start
        with browser_tab(url) as tab:
            if supporter.network.config.elicits:  # it does not answer in the Chat tab
                chats, lab = {}, aim_seconds(tab)
            else:
                chats = {"page": chat(page(tab), CHAT, range(len(CHAT)))}
                lab = lab_seconds(tab)
        together, one_by_one = crowd_seconds(http(url, model))
        memory = psutil.Process(process).memory_info().rss
    # With the page's seeds, every interface writes the same replies. Each starts with empty caches.
    seeds = [turn.seed for turn in chats["page"]] if chats else list(range(len(CHAT)))
    with server(model) as (url, _):
        chats["HTTP"] = chat(http(url, model), CHAT, seeds)
    with command_line(model) as answer:
        chats["command line"] = chat(answer, CHAT, seeds)
    with command_line(model) as answer:
        chats["command line, no pause"] = chat(answer, CHAT, seeds, 0)
    long_chat = chat(python(supporter), LONG_CHAT, [*seeds, *range(len(LONG_CHAT))])
    chats["Python"] = long_chat[: len(CHAT)]

    others = {}
    for name, peer in peers.installed(supporter).items():
        with peer(supporter) as generate:
            others[name] = peer_seconds(supporter, generate, CHAT, chats["Python"])
    whole = {name: mean(turn.whole for turn in turns) for name, turns in chats.items()}
    table("through", "first words, s", "turn, s", *(f"times {name} ({time:.2f} s)" for name, time in others.items()))
    for name, turns in chats.items():
        row(
            name,
            mean(turn.first_words for turn in turns),
            whole[name],
            *(time / whole[name] for time in others.values()),
        )

    def per_token(turns: Sequence[Timed]) -> float:
        return sum(each.whole for each in turns) / sum(
            len(supporter.reader.prompter.reply(each.reply.content)) for each in turns
        )

    compared = [seconds(supporter.chat().compare, post, 0) for post in OPENERS[:5]]
    single = median(python(supporter)([said(post)], 0).whole for post in OPENERS[5:15])
    warm, file = run("reply", "--model", model, posts=[WARM_UP]), run("reply", "--model", model, posts=OPENERS)
    longest = [said(LONG_MESSAGE[:MAX_CHARACTERS])]
    table("measure", "seconds", "ratio")
    if "page" in whole:
        row("the page, beyond Python", whole["page"] - whole["Python"], whole["page"] / whole["Python"])
    row(
        "turns 26 to 30, against 2 to 6, by token",
        mean(turn.whole for turn in long_chat[-5:]),
        per_token(long_chat[-5:]) / per_token(long_chat[1:6]),
    )
    row("all strategies or aims, against one reply", median(compared), median(compared) / single)
    row("a file of 30, against 30 replies", file - warm, (file - warm) / (len(OPENERS) - 1) / single)
    row("30 visitors at once, against one by one", together, together / one_by_one)
    row("20,000 characters, against one reply", (time := python(supporter)(longest, 0).whole), time / single)
    for name, time in lab.items():
        row(
            f"{name}, against a turn {'on the page' if 'page' in whole else 'in Python'}",
            time,
            time / whole.get("page", whole["Python"]),
        )
    row("warm start to an answer: reply", warm, "")
    row("warm start to an answer: serve", serving, "")
    row("--help", run("--help"), "")
    print(f"\nThe server held {memory / 1e9:.2f} GB after the chat, the lab and the crowd.")


if __name__ == "__main__":
    for name in sys.argv[1:] or shipped_models():
        measure(name)
