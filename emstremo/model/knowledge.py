"""The two cross-attentions over commonsense nodes, Eq 13-14."""

from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention

from emstremo.model.inputs import Nodes


class NodeAttention(nn.Module):
    """One narrow head whose output starts at zero."""

    def __init__(self, width: int, node_width: int, narrow: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, narrow)
        self.key_value = nn.Linear(node_width, 2 * narrow)
        self.out = nn.Linear(narrow, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, states: Tensor, nodes: Tensor) -> Tensor:
        keys, values = self.key_value(layer_norm(nodes, nodes.shape[-1:])).chunk(2, dim=-1)
        return self.out(scaled_dot_product_attention(self.query(layer_norm(states, states.shape[-1:])), keys, values))


class KnowledgeAttention(nn.Module):
    def __init__(self, width: int, node_width: int, narrow: int) -> None:
        super().__init__()
        self.situation = NodeAttention(width, node_width, narrow)
        self.post = NodeAttention(width, node_width, narrow)

    def forward(self, y: Tensor, states: Tensor, nodes: Nodes) -> Tensor:
        """Adds to y what `states` (R, L, width) find in the nodes."""
        y_s = self.situation(states, nodes.situation)  # Eq 13
        y_u = self.post(states, nodes.post)  # Eq 14
        return y + y_s + y_u  # Eq 15
