"""Figure 3 as data: how one strategy's transition matrix differs from a baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from emstremo.errors import EmstremoError
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, SELF_DISCLOSURE, STRATEGIES

FEW_DIALOGUES = 30
SHOWN = 5


@dataclass(frozen=True)
class Transitions:
    matrices: NDArray[np.float64]  # (strategy, seeker emotion, system emotion)
    dialogues: Mapping[str, int]  # training dialogues behind each seeker emotion's row

    def of(self, strategy: str) -> NDArray[np.float64]:
        return self.matrices[STRATEGIES.index(strategy)]

    def commonest_seeker_emotions(self) -> list[str]:
        return sorted(SEEKER_EMOTIONS, key=lambda name: -self.dialogues.get(name, 0))[:SHOWN]

    def heaviest_system_emotions(self) -> list[str]:
        return [EMOTIONS[index] for index in np.argsort(-self.matrices.sum((0, 1)), kind="stable")[:SHOWN]]

    def rests_on_few(self, seeker_emotion: str) -> bool:
        return self.dialogues.get(seeker_emotion, 0) < FEW_DIALOGUES

    def graph(
        self,
        strategy: str,
        baseline: str = SELF_DISCLOSURE,
        seeker_emotions: Sequence[str] | None = None,
        system_emotions: Sequence[str] | None = None,
        threshold: float = 0.0,
    ) -> "nx.DiGraph[str]":
        """Edges run from seeker to system emotion, weighted T[strategy] - T[baseline]; smaller ones are left out."""
        seekers = _known(seeker_emotions, SEEKER_EMOTIONS) or self.commonest_seeker_emotions()
        systems = _known(system_emotions, EMOTIONS) or self.heaviest_system_emotions()
        graph: nx.DiGraph[str] = nx.DiGraph(strategy=strategy, baseline=baseline)
        # Both sides have "sadness", so a node's name carries its side.
        for name in systems:
            graph.add_node(f"system:{name}", side="system", emotion=name)
        for name in seekers:
            support = {"dialogues": self.dialogues.get(name, 0), "few_dialogues": self.rests_on_few(name)}
            graph.add_node(f"seeker:{name}", side="seeker", emotion=name, **support)
            for system in systems:
                cell = SEEKER_EMOTIONS.index(name), EMOTIONS.index(system)
                ours, base = float(self.of(strategy)[cell]), float(self.of(baseline)[cell])
                if abs(ours - base) >= threshold:
                    values = {"weight": ours - base, "probability": ours, "baseline_probability": base}
                    graph.add_edge(f"seeker:{name}", f"system:{system}", **values)
        return graph


def _known(names: Sequence[str] | None, labels: Sequence[str]) -> list[str]:
    wanted = list(dict.fromkeys(name.strip().lower() for name in names or ()))
    if unknown := [name for name in wanted if name not in labels]:
        raise EmstremoError(f"Unknown emotion {unknown[0][:40]!r}. Choose from: {', '.join(labels)}.")
    return wanted
