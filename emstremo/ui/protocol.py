"""What page.js sends with an action, and the patches that it gets back."""

from base64 import b64decode
from collections.abc import AsyncIterator
from typing import Any, TypedDict

from pydantic import BaseModel

from emstremo.conversation import Text
from emstremo.errors import EmstremoError
from emstremo.figures.style import Figure
from emstremo.storage import decoded

MAX_FILE_BYTES = 20 * 2**20


class Patch(TypedDict, total=False):
    html: dict[str, str]  # by element
    plots: dict[str, Figure]
    state: dict[str, Any]  # for the browser to keep, and to send back
    notice: str
    situation: str  # for the box of that name
    give_back: str  # typed text that returns to the message box
    download: dict[str, str]


Patches = AsyncIterator[Patch]


class File(BaseModel):
    name: Text
    size: int
    base64: str = ""  # left out by the browser if the file is too large

    def text(self) -> str:
        if (size := max(self.size, len(self.base64) * 3 // 4 - 2)) > MAX_FILE_BYTES:
            raise EmstremoError(f"{self.name} is {size / 2**20:.1f} MB; the limit is {MAX_FILE_BYTES // 2**20} MB.")
        return decoded(b64decode(self.base64), self.name)
