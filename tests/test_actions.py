"""The page's actions without a browser: versions, files, the queue, and visitors who leave."""

import csv
import json
from threading import Event

import anyio
import httpx
import pytest
from conftest import as_file, session_after
from hypothesis import given
from hypothesis import strategies as st

from emstremo.chat.supporter import Emstremo
from emstremo.runtime.base import Runtime
from emstremo.runtime.cache import MOST_ROWS
from emstremo.ui.models import Models
from emstremo.ui.queue import Queue
from emstremo.ui.routes import patches_for
from emstremo.ui.server import launch
from emstremo.ui.session import Exchange, Session

MARKER = "zanzibarquux"


@pytest.fixture(scope="module")
def models(tiny_checkpoint):
    return Models(str(tiny_checkpoint), "cpu")


@pytest.fixture(scope="module")
def act(models):
    def patches(kind, queue=None, tab="chat", **action):
        async def collect():
            body = json.dumps({"kind": kind, **action}).encode()
            return [patch async for patch in patches_for(tab, models, queue or Queue(), body)]

        return anyio.run(collect)

    return patches


@pytest.fixture(scope="module")
def session(act):
    first = session_after(act("send", text='=1+1 café 😢\n"quoted", too'))
    return session_after(act("send", text="-and then", session=first))


@pytest.fixture(scope="module")
def saved(act, session):
    return act("export-json", session=session, situation="Rain")[0]["download"]["text"]


@given(st.lists(st.tuples(st.sampled_from(["send", "redo", "version", "undo"]), st.integers(0, 9)), max_size=25))
def test_only_undo_loses_anything_and_only_the_last_turn(steps):
    session = Session()
    for number, (kind, choice) in enumerate(steps):
        before, path = session, session.path()
        if kind == "send" or not path:
            session = session.adding(Exchange(parent=session.tip, post=str(number)))
        elif kind == "redo":
            session = session.adding(session.exchanges[path[choice % len(path)]])
        elif kind == "version":
            session = session.through(choice % len(session.exchanges))
        else:
            session = session.undone()
        lost = {each.post for each in before.exchanges} - {each.post for each in session.exchanges}
        assert lost <= ({before.exchanges[before.tip].post} if kind == "undo" and path else set())
        assert Session.model_validate(session.model_dump()).tip not in session.children()


@pytest.mark.parametrize(
    "resave", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: json.dumps(json.loads(text))]
)
def test_an_export_comes_back_whole(act, session, saved, resave):
    patches = act("import", file=as_file(resave(saved)))
    assert (session_after(patches), patches[0]["situation"]) == (session, "Rain")
    assert patches[-1]["plots"] == act("show", session=session)[-1]["plots"]


def test_a_conversation_saved_in_version_1_opens(act, request):
    patches = act("import", file=as_file((request.path.parent / "conversation-v1.json").read_bytes()))
    exchanges = session_after(patches)["exchanges"]
    assert [each["parent"] for each in exchanges] == [None, 0, 0] and exchanges[0]["post"] == "I lost my job today."


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: as_file(text[:-30]), "is not JSON"),
        (lambda text: as_file(text.encode("utf-16")), "UTF-8"),
        (lambda _: as_file("[]"), "Replay tab"),
        (lambda _: {"name": "big.json", "size": 21 * 2**20}, "the limit is 20 MB"),
        (lambda text: as_file(text.replace('"version": 1', '"version": 2')), "newer Emstremo"),
        (lambda text: as_file(text.replace('"parent": 0', '"parent": 1')), "earlier exchange"),
        (lambda text: as_file(text.replace('"anger"', '"<b>"')), "seeker_emotion must give"),
    ],
)
def test_a_wrong_file_names_its_cause_and_changes_nothing(act, session, saved, damage, cause):
    (patch,) = act("import", file=damage(saved), session=session)
    assert list(patch) == ["notice"] and cause in patch["notice"]


def test_an_import_passes_through_the_guard(act, saved):
    last = session_after(act("import", file=as_file(saved.replace("-and then", "I want to kill myself"))))
    assert last["help_shown"] and last["exchanges"][last["tip"]]["turn"]["strategy"] == "Safety"
    assert len(last["exchanges"]) == 3
    assert session_after(act("import", file=as_file(saved.replace("=1+1", "I want to kill myself"))))["help_shown"]


def test_the_csv_keeps_text_as_text(act, session):
    text = act("export-csv", session=session)[0]["download"]["text"]
    rows = list(csv.DictReader(text.removeprefix("\ufeff").splitlines(keepends=True)))
    assert text[0] == "\ufeff" and [row["message"] for row in rows] == [
        "'" + each["post"] for each in session["exchanges"]
    ]
    assert float(rows[1]["system_emotion: joy"]) == pytest.approx(
        session["exchanges"][1]["turn"]["system_emotion"]["joy"], abs=1e-6
    )


@pytest.mark.parametrize("view", ["compare", "why", "what-if"])
def test_no_view_lets_the_model_answer_danger(act, view):
    session = session_after(act("send", text="I want to kill myself"))
    patches = act("show", session=session, view=view, system_emotion="joy")
    offers = [each for patch in patches for each in patch.get("state", {}).get("offers", {}).get("exchanges", [])]
    assert "pre-written" in patches[-1]["html"][view] and {each["turn"]["strategy"] for each in offers} <= {"Safety"}


def test_a_full_queue_says_so_and_never_hides_the_help(act):
    with (queue := Queue(size=1)).place():
        refused, helped = (act("send", queue, text=text) for text in ("I had a bad day.", "I want to kill myself"))
    assert "Too many people" in refused[-1]["notice"] and session_after(refused) is None
    assert session_after(helped)["exchanges"][0]["turn"]["strategy"] == "Safety" and queue.taken == 0


def test_a_crash_logs_no_message(act, monkeypatch, capsys):
    def crash(_, request, verdict):
        raise RuntimeError(request.last_post())

    monkeypatch.setattr(Emstremo, "prepare", crash)
    assert "went wrong" in act("send", text=MARKER)[-1]["notice"]
    log = capsys.readouterr().err
    assert "RuntimeError" in log and MARKER not in log


def test_those_who_wait_see_their_place_and_those_who_leave_free_it(models, monkeypatch):
    held, run = Event(), Runtime.run
    monkeypatch.setattr(Runtime, "run", lambda *given: held.wait() and run(*given))
    page = launch(models, queue := Queue())

    async def until(condition):
        with anyio.fail_after(30):
            while not condition():
                await anyio.sleep(0.02)

    async def crowd():
        shown, messages = [], [{"role": "user", "content": "It rained."}]
        async with httpx.AsyncClient(base_url=page.local_url, timeout=30) as client, anyio.create_task_group() as tasks:

            async def visit(path, body):
                async with client.stream("POST", path, json=body) as response:
                    async for line in response.aiter_lines():
                        shown.append(line)

            for stream in (False, True):
                tasks.start_soon(
                    visit, "v1/chat/completions", {"model": models.default, "messages": messages, "stream": stream}
                )
            for _ in range(MOST_ROWS):
                tasks.start_soon(visit, "page/chat", {"kind": "send", "text": "It rained."})
            await until(lambda: queue.taken == MOST_ROWS + 2 and any("in the queue" in line for line in shown))
            tasks.cancel_scope.cancel()
        await until(lambda: queue.taken == 0)

    try:
        anyio.run(crowd)
        scheduler = models.first.scheduler
        assert all(job.cancelled for job in [*scheduler._waiting, *scheduler._active.values()])
    finally:
        held.set()
        page.close(verbose=False)
