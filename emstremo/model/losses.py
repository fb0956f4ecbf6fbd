"""The five losses and their sum, Eq 6 and 17-21."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, nll_loss, normalize

from emstremo.model.inputs import Labels

ALPHA, GAMMA = 0.2, 0.05


@dataclass
class AlignerLosses:
    seeker_emotion: Tensor
    strategy: Tensor
    system_emotion: Tensor

    def total(self) -> Tensor:
        return self.seeker_emotion + self.strategy + self.system_emotion


@dataclass
class Losses:
    generation: Tensor
    contrastive: Tensor
    aligner: AlignerLosses

    def total(self) -> Tensor:
        return self.generation + ALPHA * self.contrastive + GAMMA * self.aligner.total()  # Eq 21


def emotion_divergence(p_v: Tensor, target: Tensor) -> Tensor:
    # KL(target || predicted): the direction printed in the paper would favour a single emotion.
    return kl_div(p_v.log(), target, reduction="batchmean")  # Eq 6


def aligner_losses(log_p_e: Tensor, log_p_g: Tensor, p_v: Tensor, labels: Labels) -> AlignerLosses:
    return AlignerLosses(
        seeker_emotion=nll_loss(log_p_e, labels.seeker_emotion),  # Eq 19
        strategy=nll_loss(log_p_g, labels.strategy),  # Eq 20
        system_emotion=emotion_divergence(p_v, labels.reply_emotion),
    )


def generation_loss(logits: Tensor, tokens: Tensor) -> Tensor:
    return cross_entropy(logits.float(), tokens)  # Eq 17


def contrastive_loss(last_states: Tensor, strategies: Tensor) -> Tensor:
    """Squared, as in the authors' code: as printed, the margin of 2 never binds."""
    unit = normalize(last_states.float(), dim=-1)
    first, second = torch.triu_indices(len(unit), len(unit), offset=1, device=unit.device)
    cosine = (unit[first] * unit[second]).sum(-1)
    pairs = torch.where(strategies[first] == strategies[second], (2 - cosine) ** 2, cosine**2)  # Eq 18
    return pairs.sum() / max(1, len(pairs))
