"""One colour per strategy and per family of emotions, and the layout that all plots share."""

from typing import Any

from emstremo.labels import SAFETY, STRATEGIES

Figure = dict[str, Any]  # as Plotly takes it; its own classes spend 30 ms a figure on validation

# Okabe and Ito's palette for colour blindness, with its yellow and black swapped for tones that show on both themes.
STRATEGY_COLOURS = dict(
    zip(
        STRATEGIES,
        ("#0072B2", "#56B4E9", "#CC79A7", "#8B6BD6", "#009E73", "#E69F00", "#D55E00", "#8A8F98"),
        strict=True,
    )
) | {SAFETY: "#B8475A"}
SHORT_NAMES = dict(
    zip(
        STRATEGIES,
        (
            "Question",
            "Restatement",
            "Reflection",
            "Self-disclosure",
            "Affirmation",
            "Suggestions",
            "Information",
            "Others",
        ),
        strict=True,
    )
)
_FAMILIES = {
    "#0072B2": "sadness depression grief disappointment remorse pain",
    "#8B6BD6": "fear anxiety nervousness",
    "#D55E00": "anger annoyance disapproval disgust jealousy",
    "#CC79A7": "shame guilt embarrassment",
    "#009E73": "admiration approval caring gratitude love trust",
    "#E69F00": "amusement desire excitement joy optimism pride relief",
    "#56B4E9": "anticipation confusion curiosity realization surprise",
    "#8A8F98": "neutral",
}
EMOTION_COLOURS = {emotion: colour for colour, family in _FAMILIES.items() for emotion in family.split()}

PANEL_HEIGHT = 300
INK = "#6B7280"  # readable in a saved file; on the page, the theme's text colour replaces it
FAINT = "rgba(138, 143, 152, 0.25)"
PLOT_CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["toImage"]],
    "toImageButtonOptions": {"format": "svg", "filename": "emstremo"},
}


def layout(title: str, subtitle: str, height: int, **more: Any) -> dict[str, Any]:
    heading = {"text": f"<b>{title}</b>", "font": {"size": 14}, "subtitle": {"text": subtitle, "font": {"size": 11}}}
    return {
        "template": {},
        "title": heading | {"x": 0, "xref": "container", "y": 1, "yanchor": "top", "pad": {"l": 10, "t": 16}},
        "height": height,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": INK, "activecolor": "#0072B2"},
        "margin": {"l": 10, "r": 10, "t": 72, "b": 10},
        "showlegend": False,
        "dragmode": False,
        **more,
    }
