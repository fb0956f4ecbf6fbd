"""The paper's Figure 4: how the tone changes as conversations go on."""

from collections.abc import Mapping, Sequence
from statistics import mean

from emstremo.figures.style import EMOTION_COLOURS, FAINT, Figure, layout
from emstremo.figures.turns import leading
from emstremo.labels import EMOTIONS

SHOWN = 10
FEWEST_DIALOGUES = 5  # a mean of fewer is noise
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")

Course = Sequence[Mapping[str, float]]  # one dialogue's p^v, reply by reply


def course_figure(courses: Sequence[Course], source: str) -> Figure:
    reached = [[course[at] for course in courses if at < len(course)] for at in range(max(map(len, courses)))]
    reached = [tones for tones in reached if len(tones) >= min(FEWEST_DIALOGUES, len(courses))]
    means = {name: [mean(tone[name] for tone in tones) for tones in reached] for name in EMOTIONS}
    names = leading({name: sum(values) for name, values in means.items()}, SHOWN)
    colours = [EMOTION_COLOURS[name] for name in names]
    lines = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": list(range(1, len(reached) + 1)),
            "y": means[name],
            "customdata": [len(tones) for tones in reached],
            "marker": {"size": 4},
            # A family shares its colour, so its members differ by their dashes.
            "line": {"color": colour, "dash": DASHES[colours[:place].count(colour) % len(DASHES)]},
            "hovertemplate": name + ", reply %{x}: %{y:.1%} in %{customdata} dialogues<extra>p<sup>v</sup></extra>",
        }
        for place, (name, colour) in enumerate(zip(names, colours, strict=True))
    ]
    axis = {"automargin": True, "gridcolor": FAINT, "zeroline": False}
    return {
        "data": lines,
        "layout": layout(
            "Tone over a conversation",
            f"The mean over {len(courses)} {source}.",
            520,
            showlegend=True,
            dragmode="zoom",
            uirevision="kept",  # lines that the reader hid stay hidden as more dialogues arrive
            xaxis=axis | {"title": {"text": "reply number"}, "tickformat": "d", "dtick": 1 + len(reached) // 16},
            yaxis=axis | {"tickformat": ".0%", "rangemode": "tozero"},
        ),
    }
