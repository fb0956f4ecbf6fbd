"""What a visitor is told when a request fails."""

import sys
import traceback

from pydantic import ValidationError

from emstremo.errors import EmstremoError, explain
from emstremo.ui.queue import Busy


def described(error: Exception) -> tuple[int, str]:
    """An HTTP status and a sentence."""
    if isinstance(error, ValidationError):
        return 400, explain(error)
    if isinstance(error, EmstremoError):
        return 429 if isinstance(error, Busy) else 400, str(error)
    # Where it failed, but not the error's own words: those may quote the message.
    print(f"{type(error).__name__} at", *traceback.format_tb(error.__traceback__), sep="\n", file=sys.stderr)
    return 500, "Something went wrong on our side. Please try again."
