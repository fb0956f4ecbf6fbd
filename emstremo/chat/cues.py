"""What the policy head sees besides the text: the previous strategies and the turn number."""

from emstremo.conversation import Conversation
from emstremo.labels import STRATEGIES
from emstremo.model.inputs import RECENT_STRATEGIES, TURN_STEPS


def policy_cues(conversation: Conversation, written_style: bool) -> list[float]:
    """`written_style` asks for the written corpus's choices rather than those of ESConv's crowd workers."""
    used = [reply.strategy for reply in conversation.replies()]
    recent = [*reversed(used), *[None] * RECENT_STRATEGIES][:RECENT_STRATEGIES]
    roles = [None, *(message.role for message in conversation.messages)]
    return [
        *(float(previous == strategy) for previous in recent for strategy in STRATEGIES),
        *(used.count(strategy) / max(1, len(used)) for strategy in STRATEGIES),
        *(float(len(used) >= step) for step in TURN_STEPS),
        float(roles[-1] == "assistant"),
        float(roles[-2] == roles[-1]),
        float("?" in conversation.messages[-1].content),
        float(written_style),
    ]
