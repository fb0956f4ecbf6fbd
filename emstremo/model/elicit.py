"""EE-CVAE. The generator p(x|z,c,e) is the causal network, with z and e as its two prefixes.

They also take the place of its commonsense nodes, and so reach every token: from prefixes alone it learns too slowly.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import kl_divergence
from torch.func import functional_call
from torch.nn.functional import nll_loss

from emstremo.labels import ELICITED
from emstremo.model.causal import CausalNetwork
from emstremo.model.cvae import LATENT_WIDTH, BagOfWords, Discriminator, Prior, Recognition
from emstremo.model.inputs import SENTENCE_WIDTH, Contexts, Nodes, Replies
from emstremo.model.losses import generation_loss

LAMBDA_E, LAMBDA_Z = 0.3, 0.1
FREE_NATS = 0.25  # for each of z's dimensions: a KL below it is not pushed lower
TAU = 0.5  # soft text's temperature


@dataclass
class Latents:
    """All that needs no generator."""

    z: Tensor  # drawn from q(z|c,x)
    kl: Tensor  # (LATENT_WIDTH,), the mean over replies
    discriminator: Tensor
    bag_of_words: Tensor
    tokens: Tensor  # the replies' mean length

    def total(self, kl_weight: float) -> Tensor:
        # The other losses are by token, so the KL is shared out among a reply's tokens.
        return kl_weight * self.kl.clamp(min=FREE_NATS).sum() / self.tokens + self.discriminator + self.bag_of_words


@dataclass
class AttributeLosses:
    emotion: Tensor  # L_Attr,e
    latent: Tensor  # L_Attr,z

    def total(self) -> Tensor:
        return LAMBDA_E * self.emotion + LAMBDA_Z * self.latent


class ElicitNetwork(CausalNetwork):
    def _add_controls(self, head_width: int, scale: float) -> None:
        self.prior, self.recognition, self.discriminator = Prior(), Recognition(self.width), Discriminator(self.width)
        self.bag_of_words = BagOfWords(self.backbone.config.vocab_size)
        self.latent_code, self.emotion_code = (
            nn.Linear(LATENT_WIDTH, SENTENCE_WIDTH),
            nn.Embedding(len(ELICITED), SENTENCE_WIDTH),
        )
        self.code_prefix = nn.Linear(SENTENCE_WIDTH, self.width, bias=False)
        nn.init.normal_(self.code_prefix.weight, std=scale / SENTENCE_WIDTH**0.5)

    def conditioned(self, contexts: Contexts, z: Tensor, e: Tensor) -> tuple[Contexts, Tensor]:
        """The contexts with z and e as their nodes, and the prefixes: (R, 2, width)."""
        nodes = Nodes(self.latent_code(z).float()[:, None], self.emotion_code(e)[:, None])
        return replace(contexts, nodes=nodes), self.code_prefix(torch.cat(nodes, dim=1)).float()

    def latents(self, c: Tensor, e: Tensor, replies: Replies) -> Latents:
        text = c, self.embed(replies.tokens), replies.lengths
        posterior = self.recognition(*text)
        z = posterior.rsample()
        return Latents(
            z=z,
            kl=kl_divergence(posterior, self.prior(c)).mean(0),
            discriminator=nll_loss(self.discriminator(*text), e),
            bag_of_words=-self.bag_of_words(z, c, e).gather(1, replies.tokens)[replies.real()].mean(),
            tokens=replies.lengths.float().mean(),
        )

    def _states(self, contexts: Contexts, z: Tensor, e: Tensor, replies: Replies) -> Tensor:
        contexts, prefix = self.conditioned(contexts, z, e)
        return self.reply_states(contexts, self.read(contexts), prefix, replies)

    def reconstruction(self, contexts: Contexts, z: Tensor, e: Tensor, replies: Replies) -> Tensor:
        """-log p(x|z,c,e), by token. With the KL, it is L_VAE."""
        states = self._states(contexts, z, e, replies)[:, :-1]
        return generation_loss(self.logits(states[replies.real()]), replies.tokens[replies.real()])

    @torch.no_grad()
    def _likeliest(self, contexts: Contexts, z: Tensor, e: Tensor, length: int, end: int) -> Replies:
        tokens, lengths, going = e.new_zeros(len(e), 0), torch.zeros_like(e), torch.ones_like(e)
        while tokens.shape[1] < length and going.any():
            states = self._states(contexts, z, e, Replies(tokens, lengths))[torch.arange(len(e)), lengths]
            token = self.logits(states).argmax(-1)
            tokens, lengths, going = torch.cat([tokens, token[:, None]], 1), lengths + going, going * (token != end)
        return Replies(tokens, lengths)

    def attribute_losses(self, contexts: Contexts, e: Tensor, length: int, end: int) -> AttributeLosses:
        """The generator writes for e and a z from the prior; both should be readable from its soft text."""
        c = self.read(contexts).h
        z = self.prior(c).sample()
        written = self._likeliest(contexts, z, e, length, end)
        chances = (self.logits(self._states(contexts, z, e, written)[:, :-1]).float() / TAU).softmax(-1)
        table = self.backbone.get_input_embeddings().weight
        soft_text = c, (chances.to(table.dtype) @ table).float(), written.lengths  # G~_tau(z, e)
        return AttributeLosses(
            emotion=nll_loss(_frozen(self.discriminator, soft_text), e),
            latent=-_frozen(self.recognition, soft_text).log_prob(z).mean(),
        )


def _frozen(judge: nn.Module, text: tuple[Tensor, ...]) -> Any:
    """A judge that learned from generated text would meet the generator halfway."""
    return functional_call(judge, {name: weight.detach() for name, weight in judge.named_parameters()}, text)
