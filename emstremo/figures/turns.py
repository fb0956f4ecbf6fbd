"""The three panels that follow a conversation: bars for this turn, and a dot for each turn so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap

import plotly.graph_objects as go

from emstremo.conversation import Turn
from emstremo.figures.style import EMOTION_COLOURS, FAINT, PANEL_HEIGHT, SHORT_NAMES, STRATEGY_COLOURS, layout
from emstremo.labels import SAFETY, STRATEGIES

TURNS_SHOWN = 20
PRE_WRITTEN = "Pre-written: the model did not write this reply."


@dataclass
class _Row:
    label: str
    colour: str
    course: list[float]  # one probability a turn
    used: Sequence[bool] = ()


def policy_panel(turns: Sequence[Turn], ruled_out: Mapping[str, str]) -> go.Figure:
    """`ruled_out` gives the reason for each strategy that Auto could not use at the last turn."""
    rows = [
        _Row(
            f"<b>▸ {SHORT_NAMES[name]}</b>" if name == turns[-1].strategy else SHORT_NAMES[name],
            STRATEGY_COLOURS[name],
            [turn.strategy_policy[name] for turn in turns],
            [turn.strategy == name for turn in turns],
        )
        for name in STRATEGIES
    ]
    return _panel("Strategy", why_strategy(turns[-1], ruled_out), "p<sup>g</sup>", rows)


def why_strategy(turn: Turn, ruled_out: Mapping[str, str]) -> str:
    if turn.strategy == SAFETY:
        return PRE_WRITTEN
    used, likeliest = SHORT_NAMES[turn.strategy], max(turn.strategy_policy, key=turn.strategy_policy.__getitem__)
    if turn.forced:
        return f"You chose {used}. The bars show what the model would choose."
    if likeliest == turn.strategy:
        return f"Used {used}, the model's likeliest choice."
    return f"Used {used}, not {SHORT_NAMES[likeliest]}: {ruled_out.get(likeliest, 'Auto ruled it out')}."


def seeker_panel(turns: Sequence[Turn]) -> go.Figure:
    overall = _leading([turn.seeker_emotion for turn in turns], 4)
    latest = _leading([turn.message_emotion for turn in turns], 3)
    rows: list[_Row | str] = ["whole chat", *overall, "last message", *latest]
    return _panel("Your feelings", "The model's guess, not a diagnosis.", "p<sup>e</sup>", rows)


def system_panel(turns: Sequence[Turn]) -> go.Figure:
    subtitle = PRE_WRITTEN if turns[-1].strategy == SAFETY else "The feeling that the model aims to answer with."
    return _panel("Tone of the reply", subtitle, "p<sup>v</sup>", _leading([turn.system_emotion for turn in turns], 6))


def _leading(course: Sequence[Mapping[str, float]], count: int) -> list[_Row]:
    names = sorted(course[-1], key=course[-1].__getitem__, reverse=True)[:count]
    return [_Row(name, EMOTION_COLOURS[name], [turn[name] for turn in course]) for name in names]


def _panel(title: str, subtitle: str, symbol: str, rows_and_headings: Sequence[_Row | str]) -> go.Figure:
    rows = {place: row for place, row in enumerate(rows_and_headings) if isinstance(row, _Row)}
    count = len(next(iter(rows.values())).course)
    shown = range(max(0, count - TURNS_SHOWN), count)
    now = [row.course[-1] for row in rows.values()]
    bars = go.Bar(
        x=now,
        y=list(rows),
        orientation="h",
        marker_color=[row.colour for row in rows.values()],
        customdata=[row.label for row in rows.values()],
        texttemplate="%{x:.0%}",
        textposition="outside",
        cliponaxis=False,
        hovertemplate=f"%{{customdata}}: %{{x:.1%}}<extra>{symbol}</extra>",
    )
    cells = [(turn, place, row) for place, row in rows.items() for turn in shown]
    largest = min(20, 170 / len(shown))
    dots = go.Scatter(
        x=[turn + 1 for turn, _, _ in cells],
        y=[place for _, place, _ in cells],
        xaxis="x2",
        mode="markers",
        marker={
            "size": [3 + largest * row.course[turn] ** 0.5 for turn, _, row in cells],
            "color": [row.colour for _, _, row in cells],
            "symbol": ["diamond" if row.used and row.used[turn] else "circle" for turn, _, row in cells],
            "opacity": [0.45 if row.used and not row.used[turn] else 1 for turn, _, row in cells],
            "line": {"width": 0},
        },
        customdata=[[row.label, row.course[turn]] for turn, _, row in cells],
        hovertemplate=f"turn %{{x}}, %{{customdata[0]}}: %{{customdata[1]:.1%}}<extra>{symbol}</extra>",
    )
    axis = {"fixedrange": True, "showgrid": False, "zeroline": False, "automargin": True}
    course_title = "by turn (◆ used)" if any(row.used for row in rows.values()) else "by turn"
    return go.Figure(
        [bars, dots],
        layout(
            title,
            "<br>".join(wrap(subtitle, 56)),
            PANEL_HEIGHT,
            xaxis=axis
            | {
                "domain": [0, 0.46],
                "range": [0, 1.45 * max(now)],
                "tickvals": [0.5 * max(now)],
                "ticktext": [" "],
                "title": {"text": "this turn", "font": {"size": 11}, "standoff": 2},
                "tickfont": {"size": 10},
            },
            xaxis2=axis
            | {
                "domain": [0.5, 1],
                "range": [shown[0] + 0.4, max(count, 4) + 0.6],
                "showgrid": True,
                "gridcolor": FAINT,
                "tickvals": [turn + 1 for turn in shown][:: -(1 + len(shown) // 8)],
                "tickfont": {"size": 10},
                "tickangle": 0,
                "title": {"text": course_title, "font": {"size": 11}, "standoff": 2},
            },
            yaxis=axis
            | {
                "range": [len(rows_and_headings) - 0.5, -0.5],
                "tickvals": list(range(len(rows_and_headings))),
                "ticklabelstandoff": 4,
                "ticktext": [row.label if isinstance(row, _Row) else f"<b>{row}</b>" for row in rows_and_headings],
            },
        ),
    )
