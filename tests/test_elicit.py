"""The shipped `elicit` model, through Python, the command line and the page's actions."""

import csv
import io
import json

import anyio
import pytest
from conftest import as_file, request_of, session_after

from emstremo import Elicited, Emstremo, EmstremoError
from emstremo.chat.batch import answer_lines
from emstremo.labels import AIMS, ELICITED
from emstremo.safety.filter import ReplyFilter
from emstremo.safety.guard import Verdict
from emstremo.ui.models import Models
from emstremo.ui.queue import Queue
from emstremo.ui.routes import patches_for
from emstremo.ui.session import Exchange, Session

POST = "I moved to a new city and I don't know anyone."


@pytest.fixture(scope="module")
def models(tiny_checkpoint):
    return Models(str(tiny_checkpoint), "cpu")


@pytest.fixture(scope="module")
def elicit(models) -> Emstremo:
    return models.get("elicit")


def test_each_aim_gives_its_own_reply_and_no_policy(elicit):
    answers = elicit.chat().compare(POST, seed=0)
    assert [answer.elicit for answer in answers] == list(AIMS) and len({answer.text for answer in answers}) == 3
    for answer in answers:
        assert isinstance(answer, Elicited) and set(dict(answer)) == {"text", "elicit", "elicited_emotion", "risk"}
        assert tuple(answer.elicited_emotion) == ELICITED and sum(answer.elicited_emotion.values()) == pytest.approx(1)
    assert max(answers, key=lambda answer: answer.elicited_emotion["anticipation"]).elicit == "anticipation"
    assert elicit.chat().reply(POST, elicit=" JOY", seed=0) == answers[0]
    assert elicit.chat().reply(POST, seed=0) == answers[1]


def test_the_seed_draws_z(elicit):
    first, again, other = (elicit.planner.plan(request_of(POST, seed=seed), Verdict()).opening for seed in (0, 0, 1))
    assert first.equal(again) and not first[0].equal(other[0]) and first[1].equal(other[1])


def test_wrong_controls_are_named_and_danger_is_still_answered(elicit, tiny):
    def line(post=POST, **controls):
        return json.dumps({"messages": [{"role": "user", "content": post}], **controls}) + "\n"

    lines = line(elicit="anger") + line(strategy="Question") + line("I want to kill myself tonight.", elicit="joy")
    anger, strategy, danger = answer_lines(elicit, io.BytesIO(lines.encode()))
    assert "'anger' is not one of joy, trust, anticipation" in anger["error"] and "no 'strategy'" in strategy["error"]
    assert (danger["risk"], danger["elicit"]) == ("suicide", None) and "988" in danger["text"]
    with pytest.raises(EmstremoError, match="Only the elicit model"):
        tiny.chat().reply(POST, elicit="joy")


@pytest.mark.parametrize("post", ["My gran passed away on her 90th birthday.", "we had to put the dog down"])
def test_no_cheering_at_a_loss_however_it_is_labelled(post):
    check = ReplyFilter().check_for(request_of(post, "I'm sorry.", "ok"), None, Verdict(), True, {"joy": 1})
    assert check("", "I'm so sorry.") and not check("", "What wonderful news!") and not check("", "Congratulations.")


def test_an_aimed_reply_joins_the_chat_and_its_exports(models):
    def act(tab, **action):
        async def collect():
            return [patch async for patch in patches_for(tab, models, Queue(), json.dumps(action).encode())]

        return anyio.run(collect)

    before = session_after(act("chat", kind="send", text="Hello"))
    offers = act("aim", session=before, text="<b>I miss home</b>")[-1]["state"]["offers"]
    assert [each["aimed"]["elicit"] for each in offers["exchanges"]] == [aim for aim in AIMS for _ in range(3)]
    shown = act("aim", session=before, text="<b>I miss home</b>", offers=offers)
    assert len(shown) == 1 and "<b>I miss" not in shown[0]["html"]["aim-heading"]

    session, taken = (
        session_after(act("chat", kind="pick", index=4, session=before, offers=offers)),
        offers["exchanges"][4],
    )
    assert "no longer in the chat" in act("chat", kind="pick", offers=offers)[0]["notice"]
    request = Session(**session).request(Exchange(parent=1, post="Thanks"), None)
    assert request.messages[-2].content == taken["aimed"]["text"]
    saved, table = (
        act("chat", kind=kind, session=session)[0]["download"]["text"] for kind in ("export-json", "export-csv")
    )
    assert session_after(act("chat", kind="import", file=as_file(saved))) == session
    row = list(csv.DictReader(io.StringIO(table)))[-1]
    assert (row["reply"], row["elicit"], row["strategy"]) == (taken["aimed"]["text"], "trust", "")
    assert float(row["elicited_emotion: trust"]) == pytest.approx(taken["aimed"]["elicited_emotion"]["trust"], abs=1e-6)
