"""The Chat tab: its layout, and the wiring between page.js and the responder."""

import json
from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

import gradio as gr
from anyio import to_thread

from emstremo.figures.graph import Transitions
from emstremo.figures.transitions import graph_figure
from emstremo.figures.turns import PRE_WRITTEN, policy_panel, seeker_panel, system_panel
from emstremo.labels import SAFETY, SELF_DISCLOSURE, STRATEGY_MEANINGS
from emstremo.ui.plots import plot_slot, plot_value
from emstremo.ui.responder import Responder
from emstremo.ui.session import Session
from emstremo.ui.transcript import transcript

CHOICES = [
    ("Auto: Let the model choose.", "Auto"),
    *((f"{name}: {meaning}", name) for name, meaning in STRATEGY_MEANINGS.items()),
]
INTRODUCTION = """<h2>See how each reply is made</h2><ol>
<li><b>Your feelings.</b> The model guesses how you feel.</li>
<li><b>Strategy.</b> It picks one of eight ways to support you, unless you pick one.</li>
<li><b>Tone.</b> Your feeling and the strategy together set the feeling that it answers with.</li></ol>
<p>Plots of all three appear here with the first reply. The chat stays in this tab; the server stores none of it.</p>"""


def build_chat_tab(page: gr.Blocks, responder: Responder, model: gr.Dropdown) -> None:
    models = responder.models
    resources = models.first.guard.scripts.resources
    with gr.Row(elem_id="chat-layout"):
        with gr.Column(scale=5, min_width=320, elem_id="chat-column"):
            log = gr.HTML(
                transcript(Session(), resources), elem_id="transcript", apply_default_css=False, js_on_load=None
            )
            with gr.Row(elem_id="composer"):
                box = gr.Textbox(
                    label="Your message",
                    placeholder="Write here, then press Enter",
                    container=False,
                    autofocus=True,
                    max_lines=4,
                    scale=1,
                    elem_id="message",
                )
                send = gr.Button("Send", variant="primary", scale=0, min_width=72, elem_id="send")
                stop = gr.Button("Stop", scale=0, min_width=72, elem_id="stop")
            strategy = gr.Dropdown(
                CHOICES, value="Auto", label="Strategy", filterable=False, elem_id="strategy", elem_classes="inline"
            )
            situation = gr.Textbox(
                label="Situation",
                placeholder="Optional: the background, in a sentence",
                max_lines=1,
                elem_id="situation",
                elem_classes="inline",
            )
            with gr.Row(elem_id="actions"):
                retry, undo, new = (gr.Button(name, size="sm", min_width=60) for name in ("Retry", "Undo", "New chat"))
        with gr.Column(scale=7, min_width=320, elem_id="panels"):
            gr.HTML(INTRODUCTION, elem_id="introduction", js_on_load=None)
            panels = [plot_slot(elem_id=f"{name}-panel") for name in ("policy", "seeker", "system", "graph")]
    sent, received = gr.Textbox(visible=False), gr.Textbox(visible=False)

    async def respond(action: str) -> AsyncIterator[list[Any]]:
        async for view in responder.views(action):
            drawn = (
                await to_thread.run_sync(_panels, view.session, models.transitions[view.model]) if view.redraw else []
            )
            state = {"session": view.session.model_dump(), "give_back": view.give_back, "id": uuid4().hex}
            html = transcript(view.session, resources, view.waiting, view.notice)
            yield [html, json.dumps(state), *(drawn or [gr.skip()] * len(panels))]

    # page.js decides whether an action may start, and packs it with the tab's conversation.
    controls = [situation, strategy, model]
    for kind, triggers in {
        "send": [box.submit, send.click],
        "retry": [retry.click],
        "undo": [undo.click],
        "new": [new.click],
        "load": [page.load],
    }.items():
        gr.on(triggers, None, controls, sent, js=f"(...values) => emstremo.start('{kind}', ...values)")
    running = sent.change(
        respond, sent, [log, received, *panels], show_progress="hidden", trigger_mode="multiple", api_name="respond"
    )
    received.change(None, received, js="(state) => emstremo.receive(state)")
    running.then(None, received, js="(state) => emstremo.finish(state)")
    stop.click(None, received, cancels=running, js="(state) => emstremo.finish(state)")


def _panels(session: Session, transitions: Transitions) -> list[Any]:
    answered = [exchange for exchange in session.exchanges if exchange.turn]
    if not answered:
        return []
    turns = session.turns()
    strategy, subtitle = turns[-1].strategy, None
    if strategy in (SAFETY, SELF_DISCLOSURE):  # neither has a graph of its own
        subtitle = PRE_WRITTEN if strategy == SAFETY else "The baseline was used; this is the next likeliest."
        policy = turns[-1].strategy_policy
        strategy = max((name for name in policy if name != SELF_DISCLOSURE), key=policy.__getitem__)
    graph = graph_figure(transitions.graph(strategy), subtitle)
    return [
        plot_value(each)
        for each in (policy_panel(turns, answered[-1].ruled_out), seeker_panel(turns), system_panel(turns), graph)
    ]
