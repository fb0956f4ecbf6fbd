"""Guesses a reply's next few tokens. One pass checks them all, so a guess changes the speed and never the reply."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from emstremo.corpus import Dialogue
from emstremo.storage import read_assets

LONGEST_MATCH = 3
START = -1

Followers = dict[tuple[int, ...], int]  # a few tokens, and the one most likely to follow


def _runs(tokens: Sequence[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    for end in range(1, len(tokens)):
        for start in range(max(0, end - LONGEST_MATCH), end):
            yield tuple(tokens[start:end]), tokens[end]


def learn_followers(tokenizer: Any) -> Followers:
    """From the written corpus's replies. Nothing is learned from users."""
    lines = [line for file in read_assets("dialogues", Dialogue) for each in file for line in each.dialog]
    texts = [text for line in lines if line.speaker == "sys" for text in (line.text, *line.alternatives.values())]
    counts: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for tokens in tokenizer(texts, add_special_tokens=False)["input_ids"]:
        for run, follower in _runs([START, *tokens, tokenizer.eos_token_id]):
            counts[run][follower] += 1
    likeliest = {run: followers.most_common(1)[0] for run, followers in counts.items()}
    return {run: follower for run, (follower, count) in likeliest.items() if count > 1}


class Drafter:
    def __init__(self, followers: Followers, posts: Iterable[Sequence[int]]) -> None:
        """Replies often take up the seeker's words, so `posts` are asked too."""
        self._tables = ({run: follower for post in posts for run, follower in _runs(post)}, followers)

    def __call__(self, written: Sequence[int], count: int) -> list[int]:
        tokens = [START, *written]
        for _ in range(count):
            runs = [tuple(tokens[-length:]) for length in range(LONGEST_MATCH, 0, -1)]
            guess = next((table[run] for run in runs for table in self._tables if run in table), None)
            if guess is None:
                break
            tokens.append(guess)
        return tokens[1 + len(written) :]
