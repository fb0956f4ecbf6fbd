"""The three panels that follow a conversation: bars for one turn, and a dot for each turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap

from emstremo.conversation import Turn
from emstremo.figures.style import EMOTION_COLOURS, FAINT, PANEL_HEIGHT, SHORT_NAMES, STRATEGY_COLOURS, Figure, layout
from emstremo.labels import SAFETY, STRATEGIES

TURNS_SHOWN = 20
PRE_WRITTEN = "Pre-written: the model did not write this reply."


@dataclass
class _Row:
    label: str
    colour: str
    course: list[float]  # one probability a turn
    used: Sequence[bool] = ()


def policy_panel(turns: Sequence[Turn], at: int, ruled_out: Mapping[str, str]) -> Figure:
    """`ruled_out` gives the reason for each strategy that Auto could not use at turn `at`."""
    rows = [
        _Row(
            f"<b>▸ {SHORT_NAMES[name]}</b>" if name == turns[at].strategy else SHORT_NAMES[name],
            STRATEGY_COLOURS[name],
            [turn.strategy_policy[name] for turn in turns],
            [turn.strategy == name for turn in turns],
        )
        for name in STRATEGIES
    ]
    return _panel("Strategy", why_strategy(turns[at], ruled_out), "p<sup>g</sup>", rows, at)


def why_strategy(turn: Turn, ruled_out: Mapping[str, str]) -> str:
    if turn.strategy == SAFETY:
        return PRE_WRITTEN
    used, likeliest = SHORT_NAMES[turn.strategy], max(turn.strategy_policy, key=turn.strategy_policy.__getitem__)
    if turn.forced:
        return f"You chose {used}. The bars show what the model would choose."
    if likeliest == turn.strategy:
        return f"Used {used}, the model's likeliest choice."
    return f"Used {used}, not {SHORT_NAMES[likeliest]}: {ruled_out.get(likeliest, 'Auto ruled it out')}."


def seeker_panel(turns: Sequence[Turn], at: int, set_by_user: bool = False) -> Figure:
    overall = _leading([turn.seeker_emotion for turn in turns], at, 4)
    latest = _leading([turn.message_emotion for turn in turns], at, 3)
    rows: list[_Row | str] = ["whole chat", *overall, "last message", *latest]
    return _panel(
        "Your feelings",
        "You set the feeling of the whole chat." if set_by_user else "The model's guess, not a diagnosis.",
        "p<sup>e</sup>",
        rows,
        at,
    )


def system_panel(turns: Sequence[Turn], at: int, set_by_user: bool = False) -> Figure:
    aim = "You set this tone." if set_by_user else "The feeling that the model aims to answer with."
    subtitle = PRE_WRITTEN if turns[at].strategy == SAFETY else aim
    return _panel(
        "Tone of the reply", subtitle, "p<sup>v</sup>", _leading([turn.system_emotion for turn in turns], at, 6), at
    )


def leading(distribution: Mapping[str, float], count: int) -> list[str]:
    return sorted(distribution, key=distribution.__getitem__, reverse=True)[:count]


def _leading(course: Sequence[Mapping[str, float]], at: int, count: int) -> list[_Row]:
    return [_Row(name, EMOTION_COLOURS[name], [turn[name] for turn in course]) for name in leading(course[at], count)]


def _panel(title: str, subtitle: str, symbol: str, rows_and_headings: Sequence[_Row | str], at: int) -> Figure:
    rows = {place: row for place, row in enumerate(rows_and_headings) if isinstance(row, _Row)}
    count = len(next(iter(rows.values())).course)
    first = max(0, min(count - TURNS_SHOWN, at - TURNS_SHOWN // 2))
    shown = range(first, min(count, first + TURNS_SHOWN))
    band = {"xref": "x2", "x0": at + 0.5, "x1": at + 1.5, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    now = [row.course[at] for row in rows.values()]
    bars = {
        "type": "bar",
        "x": now,
        "y": list(rows),
        "orientation": "h",
        "marker": {"color": [row.colour for row in rows.values()]},
        "customdata": [row.label for row in rows.values()],
        "text": [f"{share:.0%}" for share in now],
        "textposition": "outside",
        "cliponaxis": False,
        "hovertemplate": f"%{{customdata}}: %{{x:.1%}}<extra>{symbol}</extra>",
    }
    cells = [(turn, place, row) for place, row in rows.items() for turn in shown]
    largest = min(20, 170 / len(shown))
    dots = {
        "type": "scatter",
        "x": [turn + 1 for turn, _, _ in cells],
        "y": [place for _, place, _ in cells],
        "xaxis": "x2",
        "mode": "markers",
        "marker": {
            "size": [3 + largest * row.course[turn] ** 0.5 for turn, _, row in cells],
            "color": [row.colour for _, _, row in cells],
            "symbol": ["diamond" if row.used and row.used[turn] else "circle" for turn, _, row in cells],
            "opacity": [0.45 if row.used and not row.used[turn] else 1 for turn, _, row in cells],
            "line": {"width": 0},
        },
        "customdata": [[row.label, row.course[turn]] for turn, _, row in cells],
        "hovertemplate": f"turn %{{x}}, %{{customdata[0]}}: %{{customdata[1]:.1%}}<extra>{symbol}</extra>",
    }
    axis = {"fixedrange": True, "showgrid": False, "zeroline": False}
    course_title = "by turn (◆ used)" if any(row.used for row in rows.values()) else "by turn"
    return {
        "data": [bars, dots],
        "layout": layout(
            title,
            "<br>".join(wrap(subtitle, 56)),
            PANEL_HEIGHT,
            margin={"l": 122, "r": 10, "t": 68, "b": 40, "autoexpand": False},  # a fitted margin means drawing twice
            shapes=[band | {"fillcolor": FAINT, "opacity": 0.6, "line": {"width": 0}}],
            xaxis=axis
            | {
                "domain": [0, 0.46],
                "range": [0, 1.45 * max(now)],
                "tickvals": [0.5 * max(now)],
                "ticktext": [f"turn {at + 1}"],
                "tickfont": {"size": 11},
                "tickangle": 0,
            },
            xaxis2=axis
            | {
                "domain": [0.5, 1],
                "range": [shown[0] + 0.4, max(shown.stop, 4) + 0.6],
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
    }
