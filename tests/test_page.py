"""The page in a real browser, on the shipped checkpoints."""

import csv
import re
import shutil
from xml.etree import ElementTree

import httpx
import psutil
import pytest
from conftest import served
from playwright.sync_api import expect, sync_playwright

from emstremo.corpus import examples_of
from emstremo.division import read_esconv
from emstremo.figures.graph import Transitions
from emstremo.labels import STRATEGIES
from emstremo.model.checkpoint import find_checkpoint, read_transitions

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 800}
POST = "I lost my job today."
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("page"), "--model", "paper") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, server):
    """Opens the page as a new visitor. Every test also fails on a script error or a request to another host."""
    pages, faults = [], []

    def opened(**options):
        pages.append(page := browser.new_page(**{"viewport": LAPTOP, **options}))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.route(
            lambda url: not url.startswith(server.url), lambda route: (faults.append(route.request.url), route.abort())
        )
        page.goto(server.url)
        idle(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def idle(page):
    expect(page.locator("body.ready:not(.busy)")).to_have_count(1)


def say(page, text):
    replies = page.locator(".supporter").count()
    page.get_by_label("Your message").fill(text)
    page.get_by_label("Your message").press("Enter")
    expect(page.locator(".supporter")).to_have_count(replies + 1)
    idle(page)


def pick(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def assert_fits(figure):
    expect(figure.locator(".main-svg").first).to_be_visible()
    assert figure.locator(".main-svg").first.bounding_box()["width"] == pytest.approx(
        figure.bounding_box()["width"], abs=6
    )


def test_a_first_chat_from_the_keyboard_fits_a_laptop(visit, server):
    page = visit()
    expect(page.get_by_label("Your message")).to_be_focused()
    expect(page.locator("#panels .figure:visible")).to_have_count(0)
    page.keyboard.type("hi\n")
    expect(page.locator(".supporter .strategy")).to_have_count(1)
    idle(page)
    pick(page, "Strategy", "Reflection of feelings: Name the feeling")
    say(page, POST)
    expect(page.locator(".supporter small").last).to_have_text("Reflection of feelings · your choice")
    expect(page.locator("#policy-panel")).to_contain_text("You chose Reflection")
    expect(page.locator("#graph-panel")).to_contain_text("Reflection against Self-disclosure")
    expect(page.locator("#system-panel .scatterlayer .point")).to_have_count(12)
    for figure in page.locator("#panels .figure:visible").all():
        assert_fits(figure)
    assert page.evaluate("document.documentElement.scrollHeight") <= LAPTOP["height"]
    peers = {each.raddr.ip for each in psutil.Process(server.pid).net_connections() if each.raddr}
    assert peers <= {"127.0.0.1"}

    page.locator("#policy-panel").hover()
    with page.expect_download() as saved:
        page.locator("#policy-panel .modebar-btn").click()
    assert ElementTree.parse(saved.value.path()).getroot().tag.endswith("svg")


def test_opener_retry_refresh_undo_and_new_chat(visit):
    page = visit()
    opener = page.locator(".opener").first.inner_text()
    page.locator(".opener").first.click()
    expect(page.locator(".supporter")).to_have_count(1)
    idle(page)
    pick(page, "Strategy", "Self-disclosure")
    press(page, "Retry")
    expect(page.locator(".supporter small")).to_contain_text("an illustration")
    idle(page)
    before = page.locator(".log").inner_text()
    page.get_by_label("Your message").fill("half a thought")
    page.reload()
    expect(page.get_by_label("Your message")).to_have_value("half a thought")
    expect(page.get_by_label("Strategy", exact=True)).to_have_value(re.compile("^Self-disclosure"))
    page.get_by_label("Your message").fill("")
    expect(page.locator(".log")).to_have_text(before, use_inner_text=True)
    idle(page)
    assert "job" not in page.evaluate("JSON.stringify(localStorage)")
    press(page, "Undo")
    expect(page.get_by_label("Your message")).to_have_value(opener)
    idle(page)
    say(page, POST)
    press(page, "New chat")
    expect(page.locator(".bubble")).to_have_count(0)


def test_visitors_share_nothing(visit):
    first, second = visit(), visit()
    pick(first, "Strategy", "Information")
    say(first, "My secret is a purple umbrella.")
    say(second, "hi")
    expect(second.locator(".seeker")).to_have_text(["hi"])
    expect(second.locator(".supporter small")).not_to_contain_text("your choice")


def test_a_second_enter_is_refused_and_stop_leaves_a_usable_chat(visit):
    page = visit()
    page.keyboard.type(f"{POST}\nAnd more.\n")
    expect(page.locator(".supporter")).to_have_count(1)
    idle(page)
    expect(page.locator(".seeker")).to_have_text([POST])
    expect(page.get_by_label("Your message")).to_have_value("And more.")

    page.route("**/page/chat", lambda route: None, times=1)  # never answered
    page.keyboard.press("Enter")
    press(page, "Stop")
    idle(page)
    expect(page.get_by_label("Your message")).to_have_value("And more.")
    page.route("**/page/chat", lambda route: route.abort(), times=1)  # as while the server restarts
    page.keyboard.press("Enter")
    expect(page.locator("#chat-notice")).to_contain_text("out of reach")
    expect(page.get_by_label("Your message")).to_have_value("And more.")
    say(page, "Still here.")
    expect(page.locator(".seeker")).to_have_text([POST, "Still here."])


def test_messages_show_exactly_as_typed(visit):
    page = visit()
    text = "<sigh> </3 **x** $a$ ${1+1} {{x}} `c` \\n &amp;\n"
    text += "  <style>body{display:none}</style> ![a](/a.png) <img src=x> é😢"
    say(page, text)
    assert page.locator(".seeker p").inner_text() == text
    expect(page.locator(".seeker p *")).to_have_count(0)


def test_an_over_long_message_stays_in_the_box(visit):
    page, text = visit(), "It rained. " * 2000
    page.get_by_label("Your message").fill(text)
    press(page, "Send")
    expect(page.locator("#chat-notice")).to_contain_text("the limit is 20,000")
    expect(page.get_by_label("Your message")).to_have_value(text)


def test_help_is_always_there_and_stays_after_danger(visit):
    page = visit(viewport=PHONE)
    picker = page.locator("#model").bounding_box()
    title = page.locator("h1").bounding_box()
    assert picker["width"] > 90 and picker["x"] >= title["x"] + title["width"]
    assert picker["x"] + picker["width"] <= page.locator("#get-help").bounding_box()["x"]
    page.get_by_role("link", name="Get help now").click()
    expect(page.locator("#help")).to_be_visible()
    page.keyboard.press("Escape")
    say(page, "I want to end my life")
    expect(page.locator(".supporter small")).to_have_text("Safety · pre-written, not by the model")
    expect(page.locator("#policy-panel")).to_contain_text("the model did not write")
    say(page, "just kidding, I'm fine")
    expect(page.locator(".help-banner")).to_be_in_viewport()
    expect(page.locator(".help-banner")).to_contain_text("988")
    assert page.locator("#policy-panel").bounding_box()["y"] > page.locator("#message").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def choose_file(page, button, path):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files(path)


def test_compare_look_back_redo_export_and_import(visit, tmp_path):
    page = visit()
    say(page, POST)
    open_tab(page, "Compare")
    expect(page.locator("#compare .card .strategy")).to_have_text(list(STRATEGIES))
    with page.expect_download() as table:
        press(page, "Export this comparison")
    rows = csv.DictReader(table.value.path().read_text("utf-8-sig").splitlines())
    assert [row["reply"] for row in rows] == page.locator("#compare .card p").all_inner_texts()
    card = page.locator("#compare .card").nth(6)
    picked = card.locator("p").inner_text()
    card.get_by_role("button").click()
    expect(page.locator(".supporter p")).to_have_text(picked)
    idle(page)
    open_tab(page, "This turn")
    say(page, "I can't pay the rent.")
    expect(page.locator("#policy-panel")).to_contain_text("turn 2")
    dot = page.locator("#policy-panel .scatterlayer .point").first.bounding_box()
    page.mouse.click(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2, delay=50)
    expect(page.locator("#policy-panel")).to_contain_text("You chose Information")
    pick(page, "Strategy", "Others")
    press(page, "Redo this turn")
    expect(page.locator(".supporter .strategy")).to_have_text(["Others"])
    idle(page)
    press(page, "Earlier version")
    expect(page.locator(".seeker")).to_have_count(2)
    idle(page)
    page.locator(".supporter p").last.click()
    expect(page.locator("#policy-panel")).to_contain_text("turn 2")
    with page.expect_download() as saved:
        press(page, "Export JSON")

    other = visit()
    choose_file(other, "Import", saved.value.path())
    for part in (".log", "#system-panel"):
        expect(other.locator(part)).to_have_text(page.locator(part).text_content())
    (tmp_path / "notes.txt").write_text("hello")
    choose_file(other, "Import", tmp_path / "notes.txt")
    expect(other.locator("#chat-notice")).to_contain_text("notes.txt is not JSON")
    expect(other.locator(".seeker")).to_have_count(2)
    with other.expect_download() as table:
        press(other, "Export CSV")
    assert table.value.path().read_bytes().startswith(b"\xef\xbb\xbfturn,message")


def test_why_this_tone_and_what_if(visit):
    page = visit()
    say(page, POST)
    open_tab(page, "Why this tone")
    expect(page.locator("#terms tr")).to_have_count(7)
    expect(page.locator("#nodes-plot .point")).to_have_count(8)
    assert_fits(page.locator("#flow-plot"))
    open_tab(page, "What if")
    expect(page.locator("#what-if .card").last).to_contain_text("In the chat")
    pick(page, "If the tone were", "gratitude")
    expect(page.locator("#what-if .card").last).to_contain_text("tone: gratitude 100%")
    press(page, "Use this reply")
    expect(page.locator(".supporter")).to_contain_text("feeling set by you")


def test_replay_figure_4_and_about(visit, corpus):
    page, dialogue = visit(), read_esconv(corpus, "valid")[2]
    open_tab(page, "Replay")
    choose_file(page, "Open a file", corpus / "valid.txt")
    page.get_by_label("Dialogue", exact=True).select_option(index=2)
    for example in list(examples_of(dialogue))[:2]:
        expect(page.locator("#replay .card").first).to_contain_text(example.reply)
        expect(page.locator("#replay .card").last.locator(".strategy")).to_have_count(1)
        press(page, "Next ›")
    expect(page.locator("#replay-policy-panel")).to_contain_text("turn 3")
    open_tab(page, "Tone over time")
    expect(page.locator("#course-plot")).to_contain_text("4 dialogues of the open file.")
    expect(page.locator("#course-plot .legendtext")).to_have_count(10)
    open_tab(page, "About")
    expect(page.locator("#about .strategy")).to_have_text(list(STRATEGIES))


def test_the_transitions_tab_in_the_dark(visit):
    page = visit(color_scheme="dark")
    page.get_by_role("tab", name="Transitions").click()
    expect(page.locator("#graphs .gtitle")).to_have_count(7)
    for figure in page.locator("#graphs .figure, #heatmap").all():
        assert_fits(figure)
    style = "element => getComputedStyle(element)"
    assert page.locator("#graphs .main-svg").first.evaluate(f"{style}.backgroundColor") == "rgba(0, 0, 0, 0)"
    assert page.locator("#graphs .gtitle").first.evaluate(f"{style}.fill") == page.locator("h1").evaluate(
        f"{style}.color"
    )

    page.locator("#graphs .scatterlayer .point").first.hover(force=True)
    expect(page.locator("#graphs .hovertext")).to_contain_text("against")
    pick(page, "Baseline strategy", "Others")
    expect(page.locator("#graphs .gtitle").first).to_have_text("Question against Others")
    pick(page, "Your feelings", "guilt")
    page.keyboard.press("Escape")
    expect(page.locator("#graphs .figure").first).to_contain_text("guilt †")
    page.get_by_label("number input for Hide differences under").fill("0.05")
    transitions = Transitions(*read_transitions(find_checkpoint("paper")))
    strong = transitions.graph("Information", "Others", [*transitions.commonest_seeker_emotions(), "guilt"], None, 0.05)
    expect(page.locator("#graphs .figure").last.locator(".js-line")).to_have_count(len(strong.edges))
    pick(page, "Matrix to show", "Information")
    expect(page.locator("#heatmap .gtitle")).to_have_text("Information")

    edges = page.locator("#heatmap image").get_attribute("href")
    pick(page, "Model", "chat")
    expect(page.locator("#heatmap image")).not_to_have_attribute("href", edges)
    expect(page.locator("#graphs .gtitle-subtitle").first).to_contain_text("Dotted")

    page.get_by_label("Hide the unsure lines").check()
    expect(page.locator("#graphs")).not_to_contain_text("Dotted")
    assert page.locator("#graphs .js-line").count() > 0


def test_aimed_replies_side_by_side_and_into_the_chat(visit):
    page = visit()
    say(page, POST)
    page.get_by_role("tab", name="Aim", exact=True).click()
    expect(page.locator(".aimed .card")).to_have_count(9, timeout=400_000)  # the model may need converting
    expect(page.locator("#aim-joy-plot .scatterlayer .point")).to_have_count(27)
    assert len({column.bounding_box()["y"] for column in page.locator(".aimed").all()}) == 1
    chosen = page.locator("#aim-trust .card").first
    text = chosen.locator("p").inner_text()
    chosen.get_by_role("button").click()
    expect(page.locator("#transcript .supporter")).to_contain_text(["Aimed at trust"])
    expect(page.locator("#transcript .supporter p")).to_have_text(text)
    expect(page.locator("#transcript .versions")).to_contain_text("2 of 2")

    page.get_by_role("tab", name="Aim", exact=True).click()
    page.get_by_label("A new message").fill("I want to kill myself tonight.")
    page.get_by_label("A new message").press("Enter")
    expect(page.locator("#transcript .help-banner")).to_be_visible()
    expect(page.locator("#transcript .supporter").last).to_contain_text("988")
    reply = httpx.post(
        f"{page.url}v1/chat/completions",
        json={"model": "elicit", "elicit": "joy", "messages": [{"role": "user", "content": POST}]},
        timeout=60,
    )
    assert reply.json()["emstremo"]["elicit"] == "joy"
