"""The pre-written replies, filled in with one region's crisis lines."""

import os
import tomllib
from dataclasses import dataclass
from typing import Any, Self

from emstremo.conversation import Conversation
from emstremo.errors import EmstremoError
from emstremo.storage import read_text, shipped

ANYWHERE = "anywhere"


def _read_toml(name: str) -> dict[str, Any]:
    path = shipped("assets", name)
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise EmstremoError(f"{path}: {error}") from error


@dataclass(frozen=True)
class Scripts:
    resources: dict[str, str]
    variants: dict[str, list[str]]

    @classmethod
    def load(cls, region: str | None = None) -> Self:
        region = (region or os.environ.get("EMSTREMO_REGION") or ANYWHERE).strip().lower()
        regions = {name.lower(): lines for name, lines in _read_toml("resources.toml").items()}
        if region not in regions:
            raise EmstremoError(f"Unknown region {region!r}. Choose one of: {', '.join(regions)}.")
        resources = regions[ANYWHERE] | regions[region]
        scripts = _read_toml("scripts.toml").items()
        return cls(resources, {name: [text.format(**resources) for text in texts] for name, texts in scripts})

    def pick(self, name: str, conversation: Conversation) -> str:
        """The variant that this conversation has gone longest without."""
        last_used = {reply.content: index for index, reply in enumerate(conversation.replies())}
        return min(self.variants[name], key=lambda text: last_used.get(text, -1))

    def name_of(self, reply: str) -> str | None:
        """Which script a past reply was, if any: a history need not carry strategy labels."""
        return next((name for name, texts in self.variants.items() if reply.strip() in texts), None)
