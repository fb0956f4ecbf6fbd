"""Draws a transition graph, or one whole matrix as a heatmap."""

from typing import Any

import networkx as nx

from emstremo.figures.graph import STABLE, Transitions
from emstremo.figures.style import EMOTION_COLOURS, PANEL_HEIGHT, SHORT_NAMES, Figure, layout
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS

FULL_STRENGTH = 0.25  # one scale for all graphs, so that they can be compared
RED, GREY = "214, 48, 49", "128, 134, 144"
FEW_MARK = " †"


def graph_figure(graph: "nx.DiGraph[str]", subtitle: str | None = None, height: int = PANEL_HEIGHT) -> Figure:
    """Response emotions on the left and seeker emotions on the right, as in the paper."""
    sides = {side: [node for node in graph if graph.nodes[node]["side"] == side] for side in ("system", "seeker")}
    places = {
        node: (x, (row + 0.5) / len(nodes)) for x, nodes in enumerate(sides.values()) for row, node in enumerate(nodes)
    }
    traces: list[dict[str, Any]] = []
    hovers = []
    for seeker, system, edge in sorted(graph.edges(data=True), key=lambda edge: abs(edge[2]["weight"])):
        strength = min(1, abs(edge["weight"]) / FULL_STRENGTH) ** 0.6
        line = {
            "color": f"rgba({RED if edge['weight'] > 0 else GREY}, {0.15 + 0.7 * strength:.2f})",
            "width": 0.6 + 4 * strength,
            "dash": "solid" if edge.get("stability", STABLE) >= STABLE else "dot",
        }
        ends = places[system][1], places[seeker][1]
        traces.append({"type": "scatter", "x": [0, 1], "y": ends, "mode": "lines", "line": line, "hoverinfo": "skip"})
        text = (
            f"you: {graph.nodes[seeker]['emotion']} → reply: {graph.nodes[system]['emotion']}<br>"
            f"{edge['weight']:+.3f} ({edge['probability']:.3f} against {edge['baseline_probability']:.3f})"
        )
        text += f"<br>same sign in {edge['stability']:.1%} of resamples" if "stability" in edge else ""
        hovers += [(x, ends[0] + x * (ends[1] - ends[0]), text) for x in (0.2, 0.4, 0.6, 0.8)]
    xs, ys, texts = zip(*hovers, strict=True) if hovers else ((), (), ())
    # A line answers the pointer only at its ends, so unseen points lie along it.
    traces.append(
        {
            "type": "scatter",
            "x": xs,
            "y": ys,
            "text": texts,
            "mode": "markers",
            "marker": {"opacity": 0, "color": f"rgb({GREY})"},
            "hoverinfo": "text",
        }
    )
    nodes = [graph.nodes[node] for node in places]
    traces.append(
        {
            "type": "scatter",
            "x": [x for x, _ in places.values()],
            "y": [y for _, y in places.values()],
            "mode": "markers+text",
            "marker": {"size": 11, "color": [EMOTION_COLOURS[node["emotion"]] for node in nodes]},
            "text": [node["emotion"] + FEW_MARK * node.get("few_dialogues", False) for node in nodes],
            "textposition": ["middle left" if node["side"] == "system" else "middle right" for node in nodes],
            "hovertext": [f"{node['dialogues']} training dialogues" if "dialogues" in node else "" for node in nodes],
            "hoverinfo": "text",
            "cliponaxis": False,
        }
    )
    dotted = any(stability < STABLE for *_, stability in graph.edges(data="stability", default=1))
    hidden = {"showgrid": False, "zeroline": False, "fixedrange": True}
    return {
        "data": traces,
        "layout": layout(
            f"{SHORT_NAMES[graph.graph['strategy']]} against {SHORT_NAMES[graph.graph['baseline']]}",
            subtitle or f"Red: likelier tone. Grey: less likely.{' Dotted: unsure.' * dotted}",
            max(height, 90 + 18 * max(map(len, sides.values()))),
            margin={"l": 100, "r": 100, "t": 64, "b": 28, "autoexpand": False},
            hovermode="closest",
            xaxis=hidden | {"range": [-0.03, 1.03], "tickvals": [0, 1], "ticktext": ["<b>reply</b>", "<b>you</b>"]},
            yaxis=hidden | {"range": [1, 0], "showticklabels": False},
        ),
    }


def heatmap_figure(transitions: Transitions, strategy: str) -> Figure:
    cells = {
        "type": "heatmap",
        "z": transitions.of(strategy).tolist(),
        "x": EMOTIONS,
        "y": [name + FEW_MARK * transitions.rests_on_few(name) for name in SEEKER_EMOTIONS],
        "customdata": [[transitions.dialogues.get(name, 0)] * len(EMOTIONS) for name in SEEKER_EMOTIONS],
        "colorscale": [[0, "rgba(0,114,178,0.04)"], [0.15, "rgba(0,114,178,0.45)"], [1, "rgba(213,94,0,1)"]],
        "zmin": 0,
        "zmax": float(transitions.matrices.max()),
        "xgap": 1,
        "ygap": 1,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": ".0%"},
        "hovertemplate": "you: %{y} → reply: %{x}<br>%{z:.3f}, from %{customdata} dialogues<extra>T</extra>",
    }
    axis = {"automargin": True, "fixedrange": True, "showgrid": False, "dtick": 1}
    subtitle = "Rows: your feeling. Columns: the reply's tone."
    return {
        "data": [cells],
        "layout": layout(strategy, subtitle, 440, xaxis=axis, yaxis=axis | {"autorange": "reversed"}),
    }
