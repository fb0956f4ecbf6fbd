"""Why a reply has its tone: Eq 4 term by term, the nodes that it attended to, and what a change would do."""

import re
from collections.abc import Mapping

from emstremo.conversation import Turn
from emstremo.figures.graph import Transitions
from emstremo.figures.style import EMOTION_COLOURS, FAINT, INK, SHORT_NAMES, Figure, layout
from emstremo.figures.turns import leading
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS

SHOWN = 4
NODES_SHOWN = 8
REST = "the rest"
HEIGHT = 280
# The ranker's guesses come from a public list. Nobody in pain should read these about themselves.
_WOUNDING = re.compile(r"\b(?:die[sd]?|dead|end his life|stupid|worthless|useless|ugly|pathetic|loser|failure|crazy)\b")
_RELATIONS = {
    "xAttr": "you seem", "xEffect": "you then", "xIntent": "you meant", "xNeed": "you needed", "xReact": "you feel",
    "xWant": "you want", "oEffect": "others then", "oReact": "others feel", "oWant": "others want",
}  # fmt: skip

Terms = dict[str, dict[str, float]]  # by seeker emotion, then by tone


def eq_4_terms(turn: Turn, transitions: Transitions) -> Terms:
    """p^e times T for the leading feelings and tones; the other feelings are summed as one."""
    products = [[turn.seeker_emotion[name]] for name in SEEKER_EMOTIONS] * transitions.of(turn.strategy)
    tones = leading(dict(zip(EMOTIONS, products.sum(0), strict=True)), SHOWN)
    rows = dict(zip(SEEKER_EMOTIONS, products, strict=True))
    shown = {name: rows.pop(name) for name in leading(turn.seeker_emotion, SHOWN) if turn.seeker_emotion[name]}
    shown[REST] = sum(rows.values())
    return {name: {tone: float(row[EMOTIONS.index(tone)]) for tone in tones} for name, row in shown.items()}


def flow_figure(terms: Terms, strategy: str) -> Figure:
    feelings, tones = list(terms), list(terms[REST])
    links = [(row, len(feelings) + column) for row in range(len(feelings)) for column in range(len(tones))]
    colours = [EMOTION_COLOURS.get(name, INK) for name in feelings + tones]
    flow = {
        "type": "sankey",
        "arrangement": "fixed",
        "valueformat": ".3f",
        "textfont": {"shadow": "none"},
        "node": {"label": feelings + tones, "color": colours, "thickness": 10, "pad": 10, "line": {"width": 0}},
        "link": {
            "source": [source for source, _ in links],
            "target": [target for _, target in links],
            "value": [value for row in terms.values() for value in row.values()],
            "color": [f"{colours[source]}44" for source, _ in links],
        },
    }
    subtitle = f"Your feelings, through the {SHORT_NAMES[strategy]} matrix,<br>to the reply's leading tones."
    return {"data": [flow], "layout": layout("From feeling to tone", subtitle, HEIGHT)}


def nodes_figure(attention: Mapping[str, float]) -> Figure:
    names = leading({name: share for name, share in attention.items() if not _WOUNDING.search(name)}, NODES_SHOWN)
    parts = [name.removeprefix("[").split("] ", 1) for name in names]
    bars = _bars([f"{_RELATIONS[relation]}: {tail}" for relation, tail in parts], [attention[name] for name in names])
    subtitle = f"The reply's attention, over {len(attention)} guesses<br>about your situation."
    data = [bars | {"marker": {"color": "#56B4E9"}, "hovertext": names}]
    return {"data": data, "layout": layout("Commonsense used", subtitle, HEIGHT, **_axes(attention[names[0]]))}


def what_if_figure(before: Turn, after: Turn) -> Figure:
    highest = {name: max(before.system_emotion[name], after.system_emotion[name]) for name in EMOTIONS}
    names = leading(highest, 6)
    was, would_be = (_bars(names, [turn.system_emotion[name] for name in names]) for turn in (before, after))
    data = [
        was | {"marker": {"color": FAINT}},
        would_be | {"marker": {"color": [EMOTION_COLOURS[each] for each in names]}},
    ]
    subtitle = "Pale: as it was. In colour: with your change."
    return {"data": data, "layout": layout("Tone of the reply", subtitle, 320, **_axes(highest[names[0]]))}


def _bars(names: list[str], shares: list[float]) -> Figure:
    marks = {"texttemplate": "%{x:.1%}", "textposition": "outside", "cliponaxis": False, "hoverinfo": "text"}
    return {"type": "bar", "orientation": "h", "x": shares, "y": names, **marks}


def _axes(highest: float) -> Figure:
    return {
        "xaxis": {"visible": False, "fixedrange": True, "range": [0, 1.35 * highest]},
        "yaxis": {"autorange": "reversed", "automargin": True, "fixedrange": True, "ticklabelstandoff": 4},
    }
