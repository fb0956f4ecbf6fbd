"""The numbers behind what the paper's text says of Figures 3 and 4, for a model and for plain corpus counts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emstremo.evaluation.intervals import Measure, Weights, with_intervals
from emstremo.evaluation.targets import Target
from emstremo.figures.graph import Transitions
from emstremo.labels import EMOTIONS

# Section 5.4.1: a strategy, and the tone that is said to rise or fall in it against Self-disclosure.
FIGURE_3 = (
    ("Question", "curiosity"),
    ("Restatement or Paraphrasing", "curiosity"),
    ("Reflection of feelings", "curiosity"),
    ("Affirmation and Reassurance", "curiosity"),
    ("Affirmation and Reassurance", "neutral"),
    ("Providing Suggestions", "curiosity"),
)
FIGURE_4 = ("sadness", "remorse", "admiration", "joy")  # Section 5.4.2: two are said to fall, and two to rise


def figure_3(transitions: Transitions) -> dict[str, Any]:
    """Each edge that a claim names, from the five commonest seeker emotions."""
    found = {}
    for strategy, tone in FIGURE_3:
        graph = transitions.graph(strategy, system_emotions=[tone])
        found[f"{tone} in {strategy}"] = {
            graph.nodes[seeker]["emotion"]: {
                name: round(edge[name], 4) for name in ("weight", "counted_weight", "stability") if name in edge
            }
            for seeker, _, edge in graph.edges(data=True)
        }
    return found


def figure_4(targets: Sequence[Target], **sources: NDArray[np.float64]) -> dict[str, Any]:
    """How much each tone changes over ten replies: a least-squares slope. Each source has a row for each target."""
    turns = np.array([len(target.example.context.replies()) for target in targets], float)

    def slope(shares: NDArray[np.float64], weights: Weights) -> float:
        centred = turns - np.average(turns, weights=weights)
        return 10 * (weights * centred) @ shares / max(1e-9, weights @ centred**2)

    def slopes(tones: NDArray[np.float64]) -> dict[str, Measure]:
        return {name: partial(slope, tones[:, EMOTIONS.index(name)]) for name in FIGURE_4}

    dialogues = [target.dialogue for target in targets]
    return {name: with_intervals(slopes(tones), dialogues) for name, tones in sources.items()}
