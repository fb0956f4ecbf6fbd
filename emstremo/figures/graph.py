"""Figure 3 as data: how one strategy's transition matrix differs from a baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from emstremo.errors import EmstremoError
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, SELF_DISCLOSURE, STRATEGIES, resolve_emotion

FEW_DIALOGUES = 30
SHOWN = 5
STABLE = 0.975  # of resamples, so that a 95% interval leaves out zero


@dataclass(frozen=True)
class Transitions:
    matrices: NDArray[np.float64]  # (strategy, seeker emotion, system emotion)
    dialogues: Mapping[str, int]  # training dialogues behind each seeker emotion's row
    evidence: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # see training/evidence.py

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
        stable_only: bool = False,
    ) -> "nx.DiGraph[str]":
        """Edges run from seeker to system emotion, weighted T[strategy] - T[baseline]; smaller ones are left out."""
        if stable_only and not self.evidence:
            raise EmstremoError("This checkpoint does not record which edges are stable: training it further will.")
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
                values = {"weight": ours - base, "probability": ours, "baseline_probability": base}
                values |= self._evidence_for(strategy, baseline, cell, ours > base)
                if abs(ours - base) >= threshold and (not stable_only or values["stability"] >= STABLE):
                    graph.add_edge(f"seeker:{name}", f"system:{system}", **values)
        return graph

    def _evidence_for(self, strategy: str, baseline: str, cell: tuple[int, int], rises: bool) -> dict[str, float]:
        """The edge by plain corpus counts, and the share of resamples in which those give it the model's sign."""
        if not self.evidence:
            return {}
        pair = STRATEGIES.index(strategy), STRATEGIES.index(baseline)
        counted = float(self.evidence["counted"][pair[0], *cell] - self.evidence["counted"][pair[1], *cell])
        stability = {"stability": float(self.evidence["higher"][*pair[:: 1 if rises else -1], *cell].round(3))}
        return stability if np.isnan(counted) else stability | {"counted_weight": counted}


def _known(names: Sequence[str] | None, labels: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(resolve_emotion(name, labels) for name in names or ()))
