"""The two cross-attentions over commonsense nodes, Eq 13-14."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from emstremo.model.inputs import Nodes


class NodeAttention(nn.Module):
    """One narrow head whose output starts at zero."""

    def __init__(self, width: int, node_width: int, narrow: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, narrow)
        self.key_value = nn.Linear(node_width, 2 * narrow)
        self.out = nn.Linear(narrow, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, states: Tensor, nodes: Tensor, owners: Tensor | None) -> tuple[Tensor, Tensor]:
        found = self.key_value(layer_norm(nodes, nodes.shape[-1:]))
        queries = self.query(layer_norm(states, states.shape[-1:]))
        if owners is not None:
            found, queries = found.index_select(0, owners), queries.transpose(0, 1)
        keys, values = found[..., : queries.shape[-1]], found[..., queries.shape[-1] :]
        weights = (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1)
        return self.out((weights @ values).view(*states.shape[:2], -1)), weights.flatten(0, 1)


class KnowledgeAttention(nn.Module):
    def __init__(self, width: int, node_width: int, narrow: int) -> None:
        super().__init__()
        self.situation = NodeAttention(width, node_width, narrow)
        self.post = NodeAttention(width, node_width, narrow)

    def forward(self, y: Tensor, states: Tensor, nodes: Nodes, owners: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Adds to y what `states` (R, L, width) find in the nodes. Packed states (1, N, width) name their owners.

        Also gives each state's attention: on the situation's nodes, then on the post's.
        """
        y_s, on_situation = self.situation(states, nodes.situation, owners)  # Eq 13
        y_u, on_post = self.post(states, nodes.post, owners)  # Eq 14
        return y + y_s + y_u, torch.cat([on_situation, on_post], dim=-1)  # Eq 15
