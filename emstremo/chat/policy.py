"""Auto: which strategy to use, given what the model would choose."""

import re
from collections.abc import Mapping, Sequence

from emstremo.conversation import Conversation, Message
from emstremo.labels import SELF_DISCLOSURE

ADVICE = ("Providing Suggestions", "Information")
MIRRORING = ("Restatement or Paraphrasing", "Reflection of feelings")

_ASKS_ADVICE = re.compile(
    r"\b(?:(?:should|shall|how (?:do|can)|what (?:do|can)) i|what would you do|any (?:advice|tips|ideas))\b", re.I
)


def asked_twice(replies: Sequence[Message]) -> bool:
    return len(replies) >= 2 and all(reply.strategy == "Question" or "?" in reply.content for reply in replies[-2:])


def ruled_out(conversation: Conversation, risk: bool) -> dict[str, str]:
    """The strategies that Auto will not use next, each with the reason that the page shows."""
    replies = conversation.replies()
    reasons = dict.fromkeys(MIRRORING if _ASKS_ADVICE.search(conversation.last_post()) else (), "you asked for advice")
    if len(replies) >= 2 and replies[-1].strategy and replies[-1].strategy == replies[-2].strategy:
        reasons[replies[-1].strategy] = "it was used twice running"
    if asked_twice(replies):
        reasons["Question"] = "the last two replies asked questions"
    if risk:
        reasons |= dict.fromkeys(ADVICE, "Auto gives no advice near danger")
    return reasons | {SELF_DISCLOSURE: "an AI has no life to disclose"}


def choose(policy: Mapping[str, float], conversation: Conversation, risk: bool) -> str:
    excluded = ruled_out(conversation, risk)
    return max((strategy for strategy in policy if strategy not in excluded), key=policy.__getitem__)
