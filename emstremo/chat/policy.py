"""Auto: which strategy to use, given what the model would choose."""

from collections.abc import Mapping, Sequence

from emstremo.conversation import Message
from emstremo.labels import SELF_DISCLOSURE

ADVICE = ("Providing Suggestions", "Information")


def asked_twice(replies: Sequence[Message]) -> bool:
    return len(replies) >= 2 and all(reply.strategy == "Question" or "?" in reply.content for reply in replies[-2:])


def ruled_out(replies: Sequence[Message], risk: bool) -> dict[str, str]:
    """The strategies that Auto will not use after these replies, each with the reason that the page shows."""
    reasons = {}
    if len(replies) >= 2 and replies[-1].strategy and replies[-1].strategy == replies[-2].strategy:
        reasons[replies[-1].strategy] = "it was used twice running"
    if asked_twice(replies):
        reasons["Question"] = "the last two replies asked questions"
    if risk:
        reasons |= dict.fromkeys(ADVICE, "Auto gives no advice near danger")
    return reasons | {SELF_DISCLOSURE: "an AI has no life to disclose"}


def choose(policy: Mapping[str, float], replies: Sequence[Message], risk: bool) -> str:
    excluded = ruled_out(replies, risk)
    return max((strategy for strategy in policy if strategy not in excluded), key=policy.__getitem__)
