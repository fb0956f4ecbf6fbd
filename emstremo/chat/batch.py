"""Answers JSON Lines: one line out for each request in, errors included."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.errors import explain


def answer_lines(supporter: Emstremo, lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in (part for chunk in lines for part in chunk.splitlines()):  # a lone CR ends a line too
        try:
            if text := line.decode("utf-8-sig").strip():
                yield supporter.answer(Request.model_validate(json.loads(text))).model_dump()
        except UnicodeDecodeError:
            yield {"error": "The line is not UTF-8 text: save the file as UTF-8."}
        except json.JSONDecodeError as error:
            yield {"error": f"The line is not valid JSON: {error.msg} at column {error.colno}."}
        except RecursionError:
            yield {"error": "The line's JSON is nested too deeply."}
        except ValidationError as error:
            yield {"error": explain(error)}
        except ValueError as error:  # ours, or a number too long for JSON
            yield {"error": str(error)}
