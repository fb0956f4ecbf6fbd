"""Decides all of an `elicit` turn but its words: the aim, and a draw of z."""

from dataclasses import replace

import torch
from torch import Tensor

from emstremo.chat.planner import Plan, Planning, labelled
from emstremo.chat.sampling import seeded
from emstremo.conversation import Elicited, Request
from emstremo.labels import AIMS, DEFAULT_AIM, ELICITED
from emstremo.model.elicit import ElicitNetwork
from emstremo.safety.guard import Verdict
from emstremo.weights import one_at_a_time

LEANING, MOST_LEANING = 0.5, 2.5  # a stronger leaning makes the aim plainer, and the reply fit worse


class AimPlanner(Planning[Elicited]):
    @property
    def network(self) -> ElicitNetwork:
        assert isinstance(network := self._runtime.network, ElicitNetwork)
        return network

    def _plan(self, request: Request, verdict: Verdict) -> Plan[Elicited]:
        prior = self.network.prior(self._read(request)[1].h)
        z = prior.mean + prior.stddev * torch.randn(prior.mean.shape, generator=seeded(request.seed)).to(prior.mean)
        return self.plan_with(request, verdict, z, request.elicit or DEFAULT_AIM)

    def plan_with(self, request: Request, verdict: Verdict, z: Tensor, aim: str) -> Plan[Elicited]:
        """`aim` may be any of the nine, for measuring."""
        contexts, reading = self._read(request)
        contexts, prefix = self.network.conditioned(contexts, z, torch.tensor([ELICITED.index(aim)], device=z.device))

        def saying(text: str) -> Elicited:
            with torch.inference_mode(), one_at_a_time(self.network.device):
                reply = self._reader.replies([text])
                expected = self.network.discriminator(reading.h, self.network.embed(reply.tokens), reply.lengths)
            return Elicited(
                text=text,
                elicit=None if verdict.reply else aim,
                elicited_emotion=labelled(ELICITED, expected.exp()),
                risk=verdict.risk,
            )

        return replace(self._planned(contexts, reading, prefix, saying, None), leaning=self._leaning(z, reading.h, aim))

    def _leaning(self, z: Tensor, c: Tensor, aim: str) -> Tensor:
        """Towards the words that the bag of words expects more for this aim than for the three together."""
        e = torch.tensor([ELICITED.index(name) for name in (aim, *AIMS)], device=z.device)
        expected = self.network.bag_of_words(z, c, e)
        return LEANING * (expected[0] - expected[1:].mean(0)).clamp(-MOST_LEANING, MOST_LEANING).cpu()
