"""The frozen small encoder that the labeller, the ranker and the guard all stand on."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from transformers import AutoModel

from emstremo.weights import Pretrained

SMALL_ENCODER = Pretrained(
    name="sentence-transformers/all-MiniLM-L6-v2", revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)
MAX_TOKENS = 256


class SmallEncoder(nn.Module):
    def __init__(self, source: Pretrained = SMALL_ENCODER) -> None:
        super().__init__()
        self.tokenizer = source.tokenizer()
        self.bert = source.load(AutoModel).requires_grad_(False)
        self.bert.pooler = None
        self.width: int = self.bert.config.hidden_size

    def token_states(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """States (texts, tokens, width), and which of them are real (texts, tokens, 1)."""
        inputs = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        ).to(self.bert.device)
        return self.bert(**inputs).last_hidden_state, inputs["attention_mask"].unsqueeze(-1).bool()

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Unit-length sentence vectors: (texts, width)."""
        states, real = self.token_states(texts)
        return nn.functional.normalize((states * real).sum(1).float(), dim=-1)


@torch.no_grad()
def in_batches(function: Callable[[list[str]], Tensor], texts: Sequence[str], size: int = 32) -> Tensor:
    """One row a text, computed in batches of similar length so that little is padding."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    rows = [function([texts[index] for index in order[start : start + size]]) for start in range(0, len(order), size)]
    return torch.cat(rows).float()[torch.tensor(order).argsort()]
