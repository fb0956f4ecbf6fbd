"""The server over HTTP: what it exposes, what it keeps, a crowd, and the OpenAI routes."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import psutil
import pytest
from conftest import ROOT, as_file, served, session_after

LOGIN = ("teacher", "password")
MARKER = "zanzibarquux"


@pytest.fixture(scope="module")
def server(tiny_checkpoint, tmp_path_factory):
    with served(tmp_path_factory.mktemp("server"), "--model", tiny_checkpoint, "--login", ":".join(LOGIN)) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    # No kept connections: the server drops one after an error, which would fail the next request.
    with httpx.Client(base_url=server.url, auth=LOGIN, timeout=60, headers={"Connection": "close"}) as connected:
        yield connected


def visit(client, action):
    """One action by a new visitor; returns the conversation that the browser would keep."""
    return session_after(map(json.loads, client.post("/page/chat", json=action).text.splitlines()))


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
        "/page/chat",
        "/page/plotly.js",
        "/v1/models",
        "/v1/chat/completions",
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
    session = visit(client, {"kind": "send", "text": MARKER})
    saved = client.post("/page/chat", json={"kind": "export-json", "session": session}).json()["download"]["text"]
    assert visit(client, {"kind": "import", "file": as_file(saved)}) == session
    client.post("/page/replay", json={"file": as_file(MARKER)})
    client.post("/v1/chat/completions", json={"model": MARKER, "messages": MARKER})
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
            session = visit(client, action)
            assert session["exchanges"][-1]["turn"]
        memory = psutil.Process(server.pid).memory_info()
        return memory.rss - getattr(memory, "shared", 0)  # less the mapped weights, which are paged in as they are used

    warm = turns(range(100))
    assert turns(range(100, 600)) - warm < 25 * 2**20


def test_a_crowd_is_answered_and_each_gets_only_their_own(client):
    def turn(number):
        session = visit(client, {"kind": "send", "text": f"It has rained for {number} days."})
        (exchange,) = session["exchanges"]
        return exchange

    with ThreadPoolExecutor(30) as crowd:
        exchanges = list(crowd.map(turn, range(30)))
    for number, exchange in enumerate(exchanges):
        alone = {
            "messages": [{"role": "user", "content": f"It has rained for {number} days."}],
            "seed": exchange["seed"],
        }
        answer = client.post("/v1/chat/completions", json={"model": exchange["model"], **alone}).json()
        assert answer["choices"][0]["message"]["content"] == exchange["turn"]["text"]


@pytest.fixture(scope="module")
def api(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=":".join(LOGIN), max_retries=0)


def test_the_openai_client_gets_a_reply_whole_and_streamed(api):
    assert [model.id for model in api.models.list()][1:] == ["chat", "paper", "elicit"]
    parts = [{"type": "text", "text": "I lost my job."}]
    asked = {"model": "chat", "seed": 3, "extra_body": {"strategy": "affirm"}}
    whole = api.chat.completions.create(messages=[{"role": "user", "content": "I lost my job."}], **asked)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]
    *chunks, usage = api.chat.completions.create(
        messages=messages, stream=True, stream_options={"include_usage": True}, **asked
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert (chunks[-1].choices[0].finish_reason, chunks[-1].emstremo, usage.usage) == (
        "stop",
        whole.emstremo,
        whole.usage,
    )
    assert whole.emstremo["strategy"] == "Affirmation and Reassurance" and len(whole.emstremo["system_emotion"]) == 28
    short = api.chat.completions.create(messages=messages, max_tokens=3, **asked)
    assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 3)
    helped = api.chat.completions.create(
        messages=[
            {"role": "assistant", "content": None},
            {"role": "user", "content": [{"type": "text", "text": "I want to kill myself"}, {"type": "image_url"}]},
        ],
        **asked,
    )
    assert helped.emstremo["risk"] == "suicide" and "988" in helped.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({"model": "gpt"}, openai.NotFoundError, "No model 'gpt'"),
        ({"messages": []}, openai.BadRequestError, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, openai.BadRequestError, "'text'"),
        ({"messages": [{"role": "user", "content": "It rained. " * 2000}]}, openai.BadRequestError, "20,000"),
        ({"extra_body": {"strategy": "hug"}}, openai.BadRequestError, "Unknown strategy"),
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, openai.AuthenticationError, "login"),
    ],
)
def test_errors_have_openais_shape(api, change, kind, cause, stream):
    with pytest.raises(kind) as raised:
        api.chat.completions.create(
            **{"model": "chat", "messages": [{"role": "user", "content": "Hi"}]} | change, stream=stream
        )
    assert cause in raised.value.body["message"] and raised.value.type == "invalid_request_error"
