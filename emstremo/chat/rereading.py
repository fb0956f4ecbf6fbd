"""Runs the network over a reply that is already written."""

from typing import Generic

from torch import Tensor

from emstremo.chat.planner import Plan
from emstremo.chat.writer import Steps
from emstremo.conversation import Answer


class Rereading(Generic[Answer]):
    """Its job is started as a reply's is."""

    def __init__(self, plan: Plan[Answer], tokens: list[int]) -> None:
        self.saying = plan.saying
        self._found: list[tuple[float, Tensor]] = []

        def steps() -> Steps:
            for count, token in enumerate(tokens):
                output = yield tokens[:count]
                self._found.append((-output.logits.float().log_softmax(-1)[token].item(), output.on_nodes))

        self.job = plan.job(steps(), len(tokens), lambda read, _: tokens[len(read) : -1])

    def result(self) -> tuple[list[float], list[Tensor]]:
        """For each token, -log of its probability and its attention on the nodes. It can be asked for once."""
        list(self.job)
        return [surprise for surprise, _ in self._found], [on_nodes for _, on_nodes in self._found]
