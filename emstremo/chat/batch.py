"""Answers JSON Lines: one line out for each request in, errors included."""

import json
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any

from pydantic import ValidationError

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.errors import explain
from emstremo.safety.guard import Verdict

READ_BYTES = 2**16


def answer_lines(supporter: Emstremo, file: BufferedIOBase) -> Iterator[dict[str, Any]]:
    for lines in _as_they_arrive(file):
        screened = [each for line in lines if (each := _screened(supporter, line))]
        turns = supporter.write_all(each for each in screened if not isinstance(each, str))
        for each in screened:
            yield {"error": each} if isinstance(each, str) else next(turns).model_dump()


def _as_they_arrive(file: BufferedIOBase) -> Iterator[list[bytes]]:
    """A file gives many lines at once, to be written together; a program that waits for each answer gives one."""
    begun: list[bytes] = []
    while chunk := file.read1(READ_BYTES):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1  # a lone CR ends a line too
        if end:
            yield b"".join([*begun, chunk[:end]]).splitlines()
            begun = []
        begun.append(chunk[end:])
    yield [b"".join(begun)]


def _screened(supporter: Emstremo, line: bytes) -> tuple[Request, Verdict] | str | None:
    """The line's request, or why it cannot be answered, or None if it is blank."""
    try:
        if not (text := line.decode("utf-8-sig").strip()):
            return None
        request = Request.model_validate(json.loads(text))
        return request, supporter.screen(request)
    except UnicodeDecodeError:
        return "The line is not UTF-8 text: save the file as UTF-8."
    except json.JSONDecodeError as error:
        return f"The line is not valid JSON: {error.msg} at column {error.colno}."
    except RecursionError:
        return "The line's JSON is nested too deeply."
    except ValidationError as error:
        return explain(error)
    except ValueError as error:  # ours, or a number too long for JSON
        return str(error)
