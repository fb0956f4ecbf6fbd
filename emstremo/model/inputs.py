"""What the network takes. R counts replies; each has its own context."""

from dataclasses import dataclass

from torch import Tensor

from emstremo.labels import STRATEGIES

RECENT_STRATEGIES = 3
TURN_STEPS = (1, 2, 3, 4, 6, 8, 11, 15)
# The latest strategies, each strategy's share so far, the turn number, and four flags (see chat/cues.py).
CUE_WIDTH = (RECENT_STRATEGIES + 1) * len(STRATEGIES) + len(TURN_STEPS) + 4
SENTENCE_WIDTH = 384  # the small encoder's
SUMMARY_WIDTH = 4 * SENTENCE_WIDTH


@dataclass
class Nodes:
    situation: Tensor  # H^s of Eq 11: (R, N, node width)
    post: Tensor  # H^u of Eq 12: (R, M, node width)


@dataclass
class Contexts:
    tokens: Tensor  # (R, T), padded on the right; for a causal backbone (1, T), shared by all replies
    roles: Tensor  # like tokens: 0 for the seeker, 1 for the supporter
    seen: Tensor  # (R,): how many of the tokens each reply may see
    cues: Tensor  # (R, CUE_WIDTH)
    nodes: Nodes
    summary: Tensor | None = None  # (R, SUMMARY_WIDTH), for a causal backbone


@dataclass
class Labels:
    strategy: Tensor  # g*: (R,)
    seeker_emotion: Tensor  # e*: (R,)
    reply_emotion: Tensor  # Eq 5: (R, 28)


@dataclass
class Replies:
    tokens: Tensor  # (R, L), each ending with the end token, then padding
    lengths: Tensor  # (R,)
