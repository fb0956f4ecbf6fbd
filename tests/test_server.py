"""The server over HTTP: what it exposes, what it keeps, and what it says when busy."""

import json
from uuid import uuid4

import anyio
import httpx
import psutil
import pytest
from conftest import ROOT, served

from emstremo.chat.supporter import Emstremo
from emstremo.ui.models import Models, Queue
from emstremo.ui.responder import Responder

LOGIN = ("teacher", "pässword")
MARKER = "zanzibarquux"


@pytest.fixture(scope="module")
def server(tiny_checkpoint, tmp_path_factory):
    with served(tmp_path_factory.mktemp("server"), "--model", tiny_checkpoint, "--login", ":".join(LOGIN)) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    # No kept connections: the server drops one after an error, which would fail the next request.
    with httpx.Client(base_url=server.url, auth=LOGIN, timeout=60, headers={"Connection": "close"}) as connected:
        (connected.respond,) = (
            each["id"] for each in connected.get("/config").json()["dependencies"] if each["api_name"] == "respond"
        )
        yield connected


def visit(client, action):
    """One action by a new visitor; returns the page's HTML and the conversation that the browser would keep."""
    visitor = {"session_hash": uuid4().hex}
    client.post("/gradio_api/queue/join", json={"data": [json.dumps(action)], "fn_index": client.respond, **visitor})
    events = [
        json.loads(line[5:]) for line in client.get("/gradio_api/queue/data", params=visitor).text.split("\n\n") if line
    ]
    html, state, *_ = next(event for event in events if event["msg"] == "process_completed")["output"]["data"]
    return html, json.loads(state)["session"]


def test_it_listens_on_loopback_only(server):
    listening = [each.laddr.ip for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/config",
        "/theme.css",
        "/assets/x.js",
        "/gradio_api/info",
        "/gradio_api/queue/data",
        "/gradio_api/startup-events",
    ],
)
def test_the_login_covers_every_route(server, path):
    assert httpx.get(server.url + path).status_code == 401
    assert httpx.post(server.url + path, auth=(LOGIN[0], "wrong")).status_code == 401


def test_only_the_page_is_served(server, client):
    (server.folder / "private.txt").write_text("private")
    assert client.get("/").status_code == 200
    files = [f"/gradio_api/file={path}" for path in ("private.txt", server.folder / "private.txt", ROOT / "app.py")]
    for path in [
        *files,
        "/private.txt",
        "/monitoring",
        "/monitoring/summary",
        "/gradio_api/runs",
        "/gradio_api/deep_link?session_hash=x",
        "/docs",
    ]:
        assert client.get(path).status_code == 404, path
    assert client.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
    assert client.get("/config").json()["analytics_enabled"] is False


def test_no_message_reaches_disk_or_log(server, client):
    for action in (
        {"text": f"I feel {MARKER}"},
        {"text": f"{MARKER} I want to die"},
        {"text": MARKER * 2000},
        {"text": [MARKER]},
        {"text": "hi", "strategy": MARKER},
    ):
        visit(client, {"kind": "send", "situation": MARKER, **action})
    client.post("/gradio_api/queue/join", json={"data": [MARKER, MARKER], "fn_index": 999, "session_hash": "x"})
    assert not [path for path in server.folder.rglob("*") if path.is_file() and MARKER.encode() in path.read_bytes()]


def test_memory_is_flat_over_500_turns_by_500_visitors(server, client):
    def turns(numbers):
        session = {}
        for number in numbers:
            action = {
                "kind": "send",
                "text": f"It has rained for {number} days.",
                "session": session if number % 5 else {},
            }
            _, session = visit(client, action)
            assert session["exchanges"][-1]["turn"]
        memory = psutil.Process(server.pid).memory_info()
        return memory.rss - getattr(memory, "shared", 0)  # less the mapped weights, which are paged in as they are used

    warm = turns(range(100))
    assert turns(range(100, 600)) - warm < 25 * 2**20


@pytest.fixture(scope="module")
def models(tiny_checkpoint):
    return Models(str(tiny_checkpoint), "cpu")


def views(responder, text):
    async def collect():
        return [view async for view in responder.views(json.dumps({"kind": "send", "text": text}))]

    return anyio.run(collect)


def test_a_full_queue_says_so_keeps_the_text_and_never_hides_the_help(models):
    responder = Responder(models, Queue(size=1))
    with responder.queue.place():
        (refused,), (helped,) = views(responder, "I had a bad day."), views(responder, "I want to kill myself")
    assert "Too many people" in refused.notice and (refused.give_back, refused.session.exchanges) == (
        "I had a bad day.",
        [],
    )
    assert helped.session.turns()[0].strategy == "Safety"
    assert views(responder, "I had a bad day.")[-1].session.turns() and responder.queue.taken == 0


def test_a_crash_logs_no_message(models, monkeypatch, capsys):
    def crash(_, request, verdict):
        raise RuntimeError(request.last_post())

    monkeypatch.setattr(Emstremo, "write", crash)
    assert views(Responder(models, Queue()), MARKER)[-1].give_back == MARKER
    log = capsys.readouterr().err
    assert "RuntimeError" in log and MARKER not in log
