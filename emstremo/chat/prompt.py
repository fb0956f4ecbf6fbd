"""Lays a conversation out as tokens, each with its speaker's role."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from emstremo.conversation import Conversation
from emstremo.labels import ROLES

SYSTEM_LINE = "You are a caring AI listener."
MAX_REPLY_TOKENS = 96
SITUATION_SHARE = 8  # the situation takes at most an eighth of a causal context
NEXT_POST_SHARE = 16

Prompt = list[tuple[int, int]]  # (token, role)


@dataclass
class Prompter:
    tokenizer: Any

    def tokens(self, text: str) -> list[int]:
        return self.tokenizer(text.strip(), add_special_tokens=False, verbose=False)["input_ids"]

    def reply(self, text: str) -> list[int]:
        return [*self.tokens(text)[: MAX_REPLY_TOKENS - 1], self.tokenizer.eos_token_id]

    def encoder_prompt(self, conversation: Conversation, limit: int) -> Prompt:
        """CLS u_1 EOS ... u_T EOS, from the newest whole messages that fit."""
        prompt: Prompt = []
        for message in reversed(conversation.messages):
            tokens = [*_shortened(self.tokens(message.content), limit - 2), self.tokenizer.eos_token_id]
            if 1 + len(tokens) + len(prompt) > limit:
                break
            prompt = _spoken_by(message.role, tokens) + prompt
        return [(self.tokenizer.bos_token_id, prompt[-1][1]), *prompt]

    def causal_prompt(self, conversation: Conversation, limit: int) -> Prompt:
        """ChatML, ending with the supporter's header."""
        system = self.tokens(SYSTEM_LINE)
        if situation := conversation.stated_situation():
            system = _shortened(
                self.tokens(f"{SYSTEM_LINE} The user's situation: {situation}"), limit // SITUATION_SHARE
            )
        head, tail = self._block("system", system), _spoken_by("assistant", self._header("assistant"))
        room = limit - len(head) - len(tail)
        blocks = [
            self._block(message.role, _shortened(self.tokens(message.content), room // 2 - len(tail) - 3))
            for message in conversation.messages
        ]
        # Old messages go half a window at a time: a window that slid every turn would defeat the cache.
        starts = [0, *accumulate(map(len, blocks))]
        # With room left for the next post they go after a reply, and the rest is read again while the person reads.
        answered = max((at for at, each in enumerate(conversation.messages, 1) if each.role == "assistant"), default=0)
        excess = max(starts[-1], starts[answered] + limit // NEXT_POST_SHARE) - room
        cut = excess + -excess % (room // 2) if excess > 0 else 0
        kept = [pair for start, block in zip(starts, blocks, strict=False) if start >= cut for pair in block]
        return head + kept + tail

    def _header(self, role: str) -> list[int]:
        return [self.tokenizer.bos_token_id, *self.tokenizer(f"{role}\n", add_special_tokens=False)["input_ids"]]

    def _block(self, role: str, tokens: list[int]) -> Prompt:
        newline = self.tokenizer("\n", add_special_tokens=False)["input_ids"]
        return _spoken_by(role, [*self._header(role), *tokens, self.tokenizer.eos_token_id, *newline])


def _spoken_by(role: str, tokens: list[int]) -> Prompt:
    index = ROLES.index("assistant" if role == "assistant" else "user")
    return [(token, index) for token in tokens]


def _shortened(tokens: list[int], limit: int) -> list[int]:
    """A long message keeps its opening and its end, where people put the point."""
    return tokens if len(tokens) <= limit else tokens[: limit // 2] + tokens[len(tokens) - (limit + 1) // 2 :]
