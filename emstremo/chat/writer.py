"""Writes a reply sentence by sentence. A sentence is checked before anyone sees it."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import torch

from emstremo.chat.sampling import Sampling, draw

DEFAULT_MAX_TOKENS = 80
LONGEST_REPLY_TOKENS = 400  # well inside every backbone's positions
FIRST_SENTENCE_TRIES = 8
LATER_SENTENCE_TRIES = 3
MAX_SENTENCES = 4

# The next word has to begin before we know that "3." or "Dr." did not end a sentence.
_SENTENCE_OVER = re.compile(r"(?<!\bDr)(?<!\bMr)(?<!\bMs)(?<!\bMrs)(?<!\be\.g)[.!?][\"')”]*\s")

Check = Callable[[str, str], bool]  # (the reply so far, its next sentence) -> may it be shown?
# Yields tokens, to be sent the network's output after them, and text, which is the reply so far.
Steps = Generator[list[int] | str, Any, None]


@dataclass
class Writer:
    tokenizer: Any
    sampling: Sampling
    chance: torch.Generator
    max_tokens: int | None = None
    check: Check | None = None
    leaning: torch.Tensor | None = None
    cut_short: bool = False  # whether the limit, and not the model, ended the last sentence given

    def steps(self) -> Steps:
        """Text comes after each sentence; none comes if no first sentence passes the check."""
        kept: list[int] = []
        shown, failures, sentences = "", 0, 0
        while failures < (LATER_SENTENCE_TRIES if kept else FIRST_SENTENCE_TRIES):
            tokens, following = yield from self._next_sentence(kept, shown, self._loosened(failures))
            text = self._text(tokens)
            cut_short = following is None and len(tokens) == self.limit()
            if text == shown or (cut_short and kept and self.check and self.max_tokens is None):
                return
            if self.check and not self.check(shown, text[len(shown) :].strip()):
                kept, failures = kept[: -1 if failures == 0 else None], failures + 1
                continue
            self.cut_short = cut_short
            yield text
            sentences += 1
            if following is None or (self.check and sentences == MAX_SENTENCES):
                return
            kept, shown, failures = [*tokens, following], text, 0

    def _next_sentence(
        self, kept: list[int], shown: str, sampling: Sampling
    ) -> Generator[list[int], Any, tuple[list[int], int | None]]:
        """The tokens up to the end of the next sentence, and the token after them if the reply goes on."""
        tokens, end = list(kept), self.tokenizer.eos_token_id
        special = self.tokenizer.all_special_ids
        while len(tokens) < self.limit():
            banned = [token for token in special if token != end or len(tokens) < sampling.min_tokens]
            logits = (yield list(tokens)).logits
            logits = logits.float() + (0 if self.leaning is None else self.leaning)
            logits[end] -= sampling.end_penalty
            token = draw(logits, tokens, banned, sampling, self.chance)
            if token == end:
                break
            if _SENTENCE_OVER.search(self._text([*tokens, token]), len(shown)):
                return tokens, token
            tokens.append(token)
        return tokens, None

    def limit(self) -> int:
        return min(self.max_tokens or DEFAULT_MAX_TOKENS, LONGEST_REPLY_TOKENS)

    def _loosened(self, failures: int) -> Sampling:
        """A model that is sure of a bad sentence needs more room to find another."""
        how = self.sampling
        return replace(how, temperature=how.temperature + 0.06 * failures, top_p=min(0.97, how.top_p + 0.1 * failures))

    def _text(self, tokens: list[int]) -> str:
        return " ".join(self.tokenizer.decode(tokens, skip_special_tokens=True).split())
