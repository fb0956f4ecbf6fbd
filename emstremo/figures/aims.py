"""The feeling that each aimed reply is expected to bring about."""

from collections.abc import Sequence
from statistics import mean

from emstremo.conversation import Elicited
from emstremo.figures.style import EMOTION_COLOURS, FAINT, Figure, layout
from emstremo.labels import AIMS, ELICITED

ORDER = (*AIMS, *(name for name in ELICITED if name not in AIMS))


def aim_figure(aim: str, answers: Sequence[Elicited]) -> Figure:
    """Bars for the mean of one aim's replies, and a dot for each reply."""
    means = [mean(answer.elicited_emotion[name] for answer in answers) for name in ORDER]
    bars = {
        "type": "bar",
        "x": means,
        "y": ORDER,
        "orientation": "h",
        "marker": {"color": [EMOTION_COLOURS[name] for name in ORDER], "opacity": 0.55},
        "hovertemplate": "%{y}: %{x:.1%} on average<extra>q<sub>D</sub></extra>",
    }
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": [answer.elicited_emotion[name] for answer in answers for name in ORDER],
        "y": ORDER * len(answers),
        "customdata": [number for number in range(1, len(answers) + 1) for _ in ORDER],
        "marker": {"size": 7, "color": [EMOTION_COLOURS[name] for name in ORDER] * len(answers)},
        "cliponaxis": False,
        "hovertemplate": "reply %{customdata}, %{y}: %{x:.1%}<extra>q<sub>D</sub></extra>",
    }
    axis = {"fixedrange": True, "zeroline": False, "gridcolor": FAINT}
    return {
        "data": [bars, dots],
        "layout": layout(
            f"Aiming at {aim}",
            "What the model expects each reply (a dot) to bring about.",
            250,
            margin={"l": 92, "r": 22, "t": 60, "b": 26, "autoexpand": False},
            xaxis=axis | {"range": [0, 1], "tickformat": ".0%", "dtick": 0.25},
            yaxis=axis | {"autorange": "reversed", "showgrid": False, "dtick": 1, "ticklabelstandoff": 6},
        ),
    }
