"""An emotional-support chat that shows its reasoning and lets you steer it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emstremo.chat.supporter import Chat, Emstremo
    from emstremo.conversation import Elicited, Turn
    from emstremo.errors import EmstremoError

__all__ = ["Chat", "Elicited", "Emstremo", "EmstremoError", "Turn"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `emstremo --help` should not pay.
    if name in __all__:
        from emstremo import conversation
        from emstremo.chat import supporter

        return getattr(conversation, name, None) or getattr(supporter, name)
    raise AttributeError(f"module 'emstremo' has no attribute {name!r}")
