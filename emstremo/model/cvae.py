"""EE-CVAE's small networks: the prior, the recognition network and the discriminator. R counts replies."""

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.functional import gelu, layer_norm

from emstremo.labels import ELICITED
from emstremo.model.inputs import SUMMARY_WIDTH

LATENT_WIDTH = 16
HIDDEN = 128
DROPOUT = 0.2


def _summariser(out: int) -> nn.Module:
    """c is the small encoder's summary of the conversation."""
    return nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(SUMMARY_WIDTH, out), nn.GELU())


def _normal(parameters: Tensor) -> Normal:
    mean, log_spread = parameters.float().chunk(2, dim=-1)
    return Normal(mean, log_spread.clamp(-4, 2).exp())


class _ReplyReader(nn.Module):
    """Reads word embeddings, so that it takes soft text as it takes real text."""

    def __init__(self, width: int, out: int) -> None:
        super().__init__()
        self.context, self.words = _summariser(HIDDEN // 4), nn.Linear(width, HIDDEN)
        self.phrases = nn.Conv1d(HIDDEN, HIDDEN, 3, padding=1)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(HIDDEN // 4 + 2 * HIDDEN, out))

    def forward(self, c: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        real = (torch.arange(words.shape[1], device=words.device) < lengths[:, None])[:, None]  # (R, 1, L)
        found = gelu(self.words(layer_norm(words, words.shape[-1:]))).mT * real
        found = self.phrases(found).relu() * real
        return self.head(torch.cat([self.context(c), found.sum(-1) / lengths[:, None], found.amax(-1)], dim=-1))


class Prior(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(_summariser(HIDDEN), nn.Linear(HIDDEN, 2 * LATENT_WIDTH))

    def forward(self, c: Tensor) -> Normal:
        return _normal(super().forward(c))  # p(z|c)


class Recognition(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.reader = _ReplyReader(width, 2 * LATENT_WIDTH)

    def forward(self, c: Tensor, words: Tensor, lengths: Tensor) -> Normal:
        return _normal(self.reader(c, words, lengths))  # q(z|c,x)


class Discriminator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.reader = _ReplyReader(width, len(ELICITED))

    def forward(self, c: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        return self.reader(c, words, lengths).float().log_softmax(-1)  # log q_D(e|c,x)


class BagOfWords(nn.Module):
    """Guesses a reply's words, in no order. A pretrained generator alone would give z no reason to hold anything."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.context, self.emotions = _summariser(HIDDEN // 2), nn.Embedding(len(ELICITED), HIDDEN // 2)
        self.latent = nn.Linear(LATENT_WIDTH, HIDDEN // 2)
        self.words = nn.Linear(HIDDEN // 2, vocabulary)

    def forward(self, z: Tensor, c: Tensor, e: Tensor) -> Tensor:
        # It is told c and e, so z keeps only what they leave open.
        return self.words(gelu(self.latent(z) + self.context(c) + self.emotions(e))).float().log_softmax(-1)
