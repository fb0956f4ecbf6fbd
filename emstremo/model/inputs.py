"""What the network takes. R counts replies; each has its own context."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from emstremo.labels import STRATEGIES

RECENT_STRATEGIES = 3
TURN_STEPS = (1, 2, 3, 4, 6, 8, 11, 15)
# The latest strategies, each strategy's share so far, the turn number, and four flags (see chat/cues.py).
CUE_WIDTH = (RECENT_STRATEGIES + 1) * len(STRATEGIES) + len(TURN_STEPS) + 4
SENTENCE_WIDTH = 384  # the small encoder's
SUMMARY_WIDTH = 4 * SENTENCE_WIDTH


class Nodes(NamedTuple):
    situation: Tensor  # H^s of Eq 11: (R, N, node width)
    post: Tensor  # H^u of Eq 12: (R, M, node width)


@dataclass
class Contexts:
    tokens: Tensor  # (R, T), padded on the right; for a causal backbone (1, T), one history after another
    roles: Tensor  # like tokens: 0 for the seeker, 1 for the supporter
    seen: Tensor  # (R,): where each reply's context ends
    cues: Tensor  # (R, CUE_WIDTH)
    nodes: Nodes
    summary: Tensor | None = None  # (R, SUMMARY_WIDTH), for a causal backbone
    starts: Tensor | None = None  # (R,), for a causal backbone: where each context starts; by default 0


@dataclass
class Labels:
    strategy: Tensor  # g*: (R,)
    seeker_emotion: Tensor  # e*: (R,)
    reply_emotion: Tensor  # Eq 5: (R, 28)
    toned: Tensor  # (R,): whether the reply was written for that emotion


@dataclass
class Replies:
    tokens: Tensor  # (R, L), each ending with the end token, then padding
    lengths: Tensor  # (R,)

    def real(self) -> Tensor:
        """(R, L): which tokens are not padding."""
        return torch.arange(self.tokens.shape[1], device=self.tokens.device) < self.lengths[:, None]


class Kind(IntEnum):
    """What a token is, when serving. The first two are a history's roles."""

    SEEKER = 0
    SUPPORTER = 1
    PREFIX = 2
    REPLY = 3


class Packed(NamedTuple):
    """When serving: the next N tokens of R sequences, one sequence after another."""

    words: Tensor  # (N, width): embeddings, before anything of ours is added
    kinds: Tensor  # (N,)
    positions: Tensor  # (N,): in its own sequence
    owners: Tensor  # (N,): which of the R
    wanted: Tensor  # the tokens to give logits after
    nodes: Nodes


class Output(NamedTuple):
    """For each token wanted, or for one."""

    logits: Tensor
    on_nodes: Tensor  # its attention


class CacheShape(NamedTuple):
    layers: int
    key_heads: int
    groups: int  # query heads for each key head
    head_size: int
    reads_memory: bool  # whether each layer also attends to an encoder
