"""The Transitions tab: Figure 3's seven graphs, and any matrix as a heatmap."""

from typing import Any

import gradio as gr

from emstremo.figures.graph import FEW_DIALOGUES
from emstremo.figures.transitions import graph_figure, heatmap_figure
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, SELF_DISCLOSURE, STRATEGIES
from emstremo.ui.models import Models
from emstremo.ui.plots import plot_slot, plot_value

EXPLANATION = (
    "<p>Each strategy has a learned matrix that turns your feeling into the tone of the reply. A graph shows how one "
    "strategy differs from the baseline; point at a line for its value. "
    f"† marks a feeling seen in fewer than {FEW_DIALOGUES} training dialogues: trust its row less.</p>"
)


def build_transitions_tab(tab: gr.Tab, models: Models, model: gr.Dropdown) -> None:
    first = models.transitions[models.default]
    gr.HTML(EXPLANATION, js_on_load=None)
    with gr.Row():
        baseline = gr.Dropdown(STRATEGIES, value=SELF_DISCLOSURE, label="Baseline strategy", filterable=False)
        seekers = gr.Dropdown(
            SEEKER_EMOTIONS, value=first.commonest_seeker_emotions(), multiselect=True, label="Your feelings", scale=2
        )
        systems = gr.Dropdown(
            EMOTIONS, value=first.heaviest_system_emotions(), multiselect=True, label="Tones of the reply", scale=2
        )
        threshold = gr.Slider(0, 0.3, value=0, step=0.005, label="Hide differences under", min_width=290)
    with gr.Column(elem_id="graphs"):
        graphs = [plot_slot() for _ in STRATEGIES[1:]]
    matrix = gr.Dropdown(STRATEGIES, label="Matrix to show", filterable=False)
    heatmap = plot_slot(elem_id="heatmap")

    def draw_graphs(name: str, base: str, seeker: list[str], system: list[str], least: float | None) -> list[Any]:
        transitions = models.transitions[name]
        others = (strategy for strategy in STRATEGIES if strategy != base)
        return [plot_value(graph_figure(transitions.graph(each, base, seeker, system, least or 0))) for each in others]

    def draw_heatmap(name: str, strategy: str) -> Any:
        return plot_value(heatmap_figure(models.transitions[name], strategy))

    # Drawn when the tab opens: a plot drawn while hidden gets the wrong size.
    drawings: list[tuple[Any, list[Any], list[gr.Plot]]] = [
        (draw_graphs, [model, baseline, seekers, systems, threshold], graphs),
        (draw_heatmap, [model, matrix], [heatmap]),
    ]
    for draw, inputs, outputs in drawings:
        triggers = [tab.select, *(control.change for control in inputs)]
        gr.on(triggers, draw, inputs, outputs, show_progress="hidden", trigger_mode="always_last", concurrency_limit=2)
