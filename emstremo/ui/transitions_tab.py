"""The Transitions tab: Figure 3's seven graphs, and any matrix as a heatmap."""

from typing import Annotated

import gradio as gr
from pydantic import AfterValidator, BaseModel

from emstremo.figures.graph import FEW_DIALOGUES, STABLE
from emstremo.figures.transitions import graph_figure, heatmap_figure
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, SELF_DISCLOSURE, STRATEGIES, resolve_strategy
from emstremo.ui.controls import figures, html, report, slot
from emstremo.ui.models import Models
from emstremo.ui.protocol import Patches
from emstremo.ui.queue import Queue

EXPLANATION = (
    "<p>Each strategy has a learned matrix that turns your feeling into the tone of the reply. A graph shows how one "
    "strategy differs from the baseline; point at a line for its value. A dotted line is unsure: the training "
    f"dialogues, drawn again at random, give it the same sign less than {STABLE:.1%} of the time. "
    "An older checkpoint has no such record. "
    f"† marks a feeling seen in fewer than {FEW_DIALOGUES} training dialogues: trust its row less.</p>"
)
GRAPHS = [f"graph-{number}" for number in range(1, len(STRATEGIES))]


class Choices(BaseModel):
    model: str | None = None
    baseline: Annotated[str, AfterValidator(resolve_strategy)] = SELF_DISCLOSURE
    matrix: Annotated[str, AfterValidator(resolve_strategy)] = STRATEGIES[0]
    seekers: list[str] | None = None
    systems: list[str] | None = None
    threshold: float | None = None
    stable: bool = False


def build_transitions_tab(models: Models) -> None:
    first = models.transitions[models.default]
    html(EXPLANATION + slot("transitions-notice", "notice"))
    with gr.Row():
        baseline = gr.Dropdown(STRATEGIES, value=SELF_DISCLOSURE, label="Baseline strategy", filterable=False)
        seekers = gr.Dropdown(
            SEEKER_EMOTIONS, value=first.commonest_seeker_emotions(), multiselect=True, label="Your feelings", scale=2
        )
        systems = gr.Dropdown(
            EMOTIONS, value=first.heaviest_system_emotions(), multiselect=True, label="Tones of the reply", scale=2
        )
        threshold = gr.Slider(0, 0.3, value=0, step=0.005, label="Hide differences under", min_width=290)
    stable = gr.Checkbox(label="Hide the unsure lines", container=False)
    html(figures(*GRAPHS), elem_id="graphs")
    matrix = gr.Dropdown(STRATEGIES, label="Matrix to show", filterable=False)
    html(slot("heatmap", "figure"))
    report("transitions", baseline=baseline, seekers=seekers, systems=systems, threshold=threshold, matrix=matrix)
    report("transitions", stable=stable)


async def draw_transitions(models: Models, _: Queue, chosen: Choices) -> Patches:
    transitions, first = models.transitions[models.known(chosen.model)], models.transitions[models.default]
    # Untouched controls still show the first model's leading emotions.
    shown = chosen.seekers or first.commonest_seeker_emotions(), chosen.systems or first.heaviest_system_emotions()
    graphs = [
        graph_figure(transitions.graph(strategy, chosen.baseline, *shown, chosen.threshold or 0, chosen.stable))
        for strategy in STRATEGIES
        if strategy != chosen.baseline
    ]
    yield {"plots": {**dict(zip(GRAPHS, graphs, strict=True)), "heatmap": heatmap_figure(transitions, chosen.matrix)}}
