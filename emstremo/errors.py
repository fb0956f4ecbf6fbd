"""The one error type that users are meant to read."""

from pydantic import ValidationError


class EmstremoError(ValueError):
    """Its message names the cause and never quotes what a seeker wrote."""


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint as one line, without the offending input."""
    first = error.errors(include_input=False)[0]
    place = ".".join(str(part)[:40] for part in first["loc"])
    cause = first["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause
