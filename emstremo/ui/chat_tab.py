"""The Chat tab's layout."""

import gradio as gr

from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGY_MEANINGS
from emstremo.ui.controls import choice, figures, html, message_box, on_open, report, slot
from emstremo.ui.transcript import button

CHOICES = [
    ("Auto: Let the model choose.", "Auto"),
    *((f"{name}: {meaning}", name) for name, meaning in STRATEGY_MEANINGS.items()),
]
INTRODUCTION = """<h2>See how each reply is made</h2><ol>
<li><b>Your feelings.</b> The model guesses how you feel.</li>
<li><b>Strategy.</b> It picks one of eight ways to support you, unless you pick one.</li>
<li><b>Tone.</b> Your feeling and the strategy together set the feeling that it answers with.</li></ol>
<p>Plots of all three appear here with the first reply. The chat stays in this tab; the server stores none of it.</p>"""
ACTIONS = {
    "Retry": "retry",
    "Undo": "undo",
    "New chat": "new",
    "Export JSON": "export-json",
    "Export CSV": "export-csv",
    "Import": "import",
}


def build_chat_tab(page: gr.Blocks, model: gr.Dropdown) -> None:
    with gr.Row(elem_id="chat-layout"):
        with gr.Column(scale=5, min_width=320, elem_id="chat-column"):
            html(slot("said", "", slot("transcript") + slot("chat-notice", "notice")), elem_id="conversation")
            with gr.Row(elem_id="composer"):
                message_box("Your message", "Write here, then press Enter", autofocus=True, elem_id="message")
                gr.Button("Send", variant="primary", scale=0, min_width=72, elem_id="send")
                gr.Button("Stop", scale=0, min_width=72, elem_id="stop")
            strategy = choice(CHOICES, "Strategy", elem_id="strategy")
            gr.Textbox(
                label="Situation",
                placeholder="Optional: the background, in a sentence",
                interactive=True,
                max_lines=1,
                elem_id="situation",
                elem_classes="inline",
            )
            html(slot("actions", "buttons", "".join(button(*each) for each in ACTIONS.items())))
        with gr.Column(scale=7, min_width=320, elem_id="panels"):
            html(INTRODUCTION, elem_id="introduction")
            with gr.Tabs(elem_id="views"):
                _build_views()
    report("chat", strategy=strategy)
    # The model's name is checked: a server that has restarted may no longer offer it.
    names = [name for name, _ in model.choices]
    page.load(None, None, [strategy, model], js=f"() => emstremo.start({names!r})")


def _build_views() -> None:
    def view(label: str, name: str) -> gr.Tab:
        on_open(tab := gr.Tab(label, render_children=True), "chat", name)
        return tab

    with view("This turn", "panels"):
        html(figures("policy-panel", "seeker-panel", "system-panel", "graph-panel"))
    with view("Compare", "compare"):
        html(slot("compare"))
    with view("Why this tone", "why"):
        html(slot("why") + figures("flow-plot", "nodes-plot") + slot("terms"))
    with view("What if", "what-if"):
        with gr.Row():
            seeker = choice([("as the model reads it", "Auto"), *SEEKER_EMOTIONS], "If you felt")
            system = choice([("as the strategy gives it", "Auto"), *EMOTIONS], "If the tone were")
        html(slot("what-if") + slot("what-if-plot", "figure"))
    report("chat", seeker_emotion=seeker, system_emotion=system)
