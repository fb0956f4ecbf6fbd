"""Writes a transition graph as HTML, GraphML or CSV."""

import csv
import io

import networkx as nx
import plotly.io

from emstremo.errors import EmstremoError
from emstremo.figures.style import PLOT_CONFIG
from emstremo.figures.transitions import graph_figure


def export_graph(graph: "nx.DiGraph[str]", form: str) -> str:
    match form.lower():
        case "html":  # with Plotly inside, so that it opens offline
            return plotly.io.to_html(graph_figure(graph, height=520), config=PLOT_CONFIG, include_plotlyjs=True)
        case "graphml":
            return "\n".join(nx.generate_graphml(graph, named_key_ids=True)) + "\n"
        case "csv":
            return _as_csv(graph)
    raise EmstremoError(f"Unknown graph format {form!r}: choose html, graphml or csv.")


def _as_csv(graph: "nx.DiGraph[str]") -> str:
    values = ["weight", "probability", "baseline_probability"]
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(["strategy", "baseline", "seeker_emotion", "system_emotion", *values, "dialogues", "stability"])
    for seeker, system, edge in graph.edges(data=True):
        names = (
            graph.graph["strategy"],
            graph.graph["baseline"],
            graph.nodes[seeker]["emotion"],
            graph.nodes[system]["emotion"],
        )
        evidence = graph.nodes[seeker]["dialogues"], edge.get("stability")
        table.writerow([*names, *(f"{edge[value]:.6f}" for value in values), *evidence])
    return text.getvalue()
