"""Turns conversations into the network's inputs, the same way in training and in serving."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from emstremo.chat.cues import policy_cues
from emstremo.chat.prompt import Prompt, Prompter
from emstremo.conversation import Conversation
from emstremo.model.inputs import SENTENCE_WIDTH, Contexts, Nodes, Replies
from emstremo.model.network import Network
from emstremo.model.seq2seq import Seq2SeqNetwork
from emstremo.perception.cache import VectorCache
from emstremo.perception.ranker import Ranker

MAX_NODE_TOKENS = 24
SERVING_CACHE, CORPUS_CACHE = 4096, 200_000  # texts


class Reader:
    def __init__(
        self,
        network: Network,
        ranker: Ranker,
        training: bool = False,
        comet: Mapping[str, list[str]] | None = None,
        node_vectors: Tensor | None = None,
    ) -> None:
        """`comet` holds precomputed nodes for some texts; they come before the ranker's.

        `node_vectors` are those of the ranker's nodes, if known.
        """
        self.network, self.config, self.ranker, self.comet = network, network.config, ranker, comet or {}
        self.prompter = Prompter(self.config.backbone.tokenizer())
        self.causal = self.config.architecture != "seq2seq"
        size = CORPUS_CACHE if training else SERVING_CACHE
        self.sentence_vectors = VectorCache(ranker.encoder, size, batch=32 if training else 1)
        self.encoded_nodes = VectorCache(self._encode_nodes, size)
        self._known_nodes = {} if node_vectors is None else dict(zip(ranker.config.nodes, node_vectors, strict=True))

    def contexts(
        self, conversations: Sequence[Conversation], written_style: bool = False, window: int | None = None
    ) -> Contexts:
        layout = self.prompter.causal_prompt if self.causal else self.prompter.encoder_prompt
        prompts = [layout(conversation, window or self.config.context_tokens) for conversation in conversations]
        rows, starts = _in_one_row(prompts) if self.causal else (prompts, [0] * len(prompts))
        padded, lengths = self._pad(rows)
        names = zip(*map(self.node_names, conversations), strict=True)
        return Contexts(
            tokens=padded[..., 0],
            roles=padded[..., 1],
            seen=lengths.new_tensor([start + len(prompt) for start, prompt in zip(starts, prompts, strict=True)]),
            cues=self.cues(conversations, written_style),
            nodes=Nodes(*(torch.stack([self.node_vectors(row) for row in part]) for part in names)),
            summary=self.summaries(conversations) if self.causal else None,
            starts=lengths.new_tensor(starts),
        )

    def cues(self, conversations: Sequence[Conversation], written_style: bool) -> Tensor:
        # Only a causal model's heads have learned from the written corpus.
        rows = [policy_cues(conversation, written_style and self.causal) for conversation in conversations]
        return torch.tensor(rows, device=self.network.device)

    def summaries(self, conversations: Sequence[Conversation]) -> Tensor:
        """The last two messages, the situation, and the mean of the seeker's messages, on the small encoder."""
        rows = []
        for conversation in conversations:
            before, last = ["", *(message.content for message in conversation.messages)][-2:]
            texts = [last, before, conversation.situation_or_stand_in(), *(conversation.posts() or [""])]
            vectors = self.sentence_vectors(texts)
            rows.append(torch.cat([*vectors[:3], vectors[3:].mean(0)]))
        return torch.stack(rows) * SENTENCE_WIDTH**0.5  # entries of about unit size

    def replies(self, texts: Sequence[str]) -> Replies:
        return Replies(*self._pad([self.prompter.reply(text) for text in texts]))

    def node_names(self, conversation: Conversation) -> tuple[list[str], list[str]]:
        def nodes(text: str, count: int) -> list[str]:
            (ranked,) = self.ranker.rank(self.sentence_vectors([text]), count)
            return list(dict.fromkeys(self.comet.get(text, []) + ranked))[:count]

        return (
            nodes(conversation.situation_or_stand_in(), self.config.situation_nodes),  # Eq 11
            nodes(conversation.last_post(), self.config.post_nodes),  # Eq 12
        )

    def node_vectors(self, names: Sequence[str]) -> Tensor:
        return (
            torch.stack([self._known_nodes[name] for name in names]) if self._known_nodes else self.encoded_nodes(names)
        )

    def _encode_nodes(self, names: list[str]) -> Tensor:
        if not isinstance(self.network, Seq2SeqNetwork):
            return self.ranker.encoder(names)
        first = self.prompter.tokenizer.bos_token_id
        return self.network.encode_nodes(
            *self._pad([[first, *self.prompter.reply(name)[:MAX_NODE_TOKENS]] for name in names])
        )

    def _pad(self, rows: Sequence[Sequence[object]]) -> tuple[Tensor, Tensor]:
        padded = pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.network.device)
        return padded, padded.new_tensor([len(row) for row in rows])


def _in_one_row(prompts: Sequence[Prompt]) -> tuple[list[Prompt], list[int]]:
    """The row, and where each prompt starts in it. One that opens a longer one shares its tokens."""
    row: Prompt = []
    starts: dict[int, int] = {}
    for index, prompt in sorted(enumerate(prompts), key=lambda pair: -len(pair[1])):
        shared = (start for other, start in starts.items() if prompts[other][: len(prompt)] == prompt)
        starts[index] = next(shared, len(row))
        row += prompt if starts[index] == len(row) else []
    return [row], [starts[index] for index in range(len(prompts))]
