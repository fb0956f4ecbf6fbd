"""Hands a Plotly figure to Gradio with our toolbar, whose one button saves SVG."""

from typing import Any

import gradio as gr
import plotly.graph_objects as go
from gradio.components.plot import PlotData
from plotly.io.json import to_json_plotly

from emstremo.figures.style import PLOT_CONFIG


def plot_slot(**options: Any) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, elem_classes="figure", **options)


def plot_value(figure: go.Figure) -> PlotData:
    return PlotData(type="plotly", plot=to_json_plotly(figure.to_plotly_json() | {"config": PLOT_CONFIG}))
