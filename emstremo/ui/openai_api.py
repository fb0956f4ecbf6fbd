"""OpenAI's /v1/models and /v1/chat/completions."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from time import time
from typing import Any, Literal
from uuid import uuid4

from anyio import create_task_group
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from emstremo.conversation import Request
from emstremo.errors import EmstremoError
from emstremo.storage import decoded
from emstremo.ui.failures import described
from emstremo.ui.models import Models
from emstremo.ui.queue import Queue

_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def error_body(status: int, message: str, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code or _CODES.get(status)}}


def error_response(status: int, message: str, code: str | None = None) -> Response:
    return JSONResponse(error_body(status, message, code), status)


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[dict[str, Any]] | None = None
    strategy: str | None = None

    def texts(self) -> list[str | None]:
        """None for a part that is not text."""
        parts = self.content if isinstance(self.content, list) else [{"text": self.content or ""}]
        return [text if isinstance(text := part.get("text"), str) else None for part in parts]


class _Completion(BaseModel, extra="allow"):
    model: str
    messages: list[_Message]
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    max_completion_tokens: int | None = Field(None, gt=0)
    n: Literal[1] | None = 1

    def request(self) -> Request:
        """System messages are left out: the model was not trained to follow any."""
        messages = [
            {"role": each.role, "content": text, "strategy": each.strategy}
            for each in self.messages
            if (text := "\n".join(filter(None, each.texts()))).strip() or each.role == "user"
            if each.role in ("user", "assistant")
        ]
        limit = {"max_tokens": self.max_completion_tokens} if self.max_completion_tokens else {}
        return Request.model_validate({**(self.model_extra or {}), "messages": messages, **limit})

    def is_all_text(self) -> bool:
        return all(None not in each.texts() for each in self.messages)


@dataclass
class _Step:
    """The reply so far; the last step also has the rest."""

    text: str = ""
    finish_reason: str | None = None
    usage: dict[str, int] | None = None
    turn: dict[str, Any] | None = None


@dataclass
class OpenAIApi:
    models: Models
    queue: Queue
    started: int = field(default_factory=lambda: int(time()))

    def routes(self) -> list[Route]:
        return [
            Route("/v1/models", self._list),
            Route("/v1/models/{name}", self._retrieve),
            Route("/v1/chat/completions", self._complete, methods=["POST"]),
        ]

    def exception_handlers(self) -> dict[Any, Any]:
        return {HTTPException: lambda _, error: error_response(error.status_code, error.detail)}

    def _card(self, name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": self.started, "owned_by": "emstremo"}

    def _unknown(self, name: str) -> Response:
        return error_response(
            404, f"No model {name[:40]!r}: choose {' or '.join(self.models.folders)}.", "model_not_found"
        )

    async def _list(self, _: HttpRequest) -> Response:
        return JSONResponse({"object": "list", "data": [self._card(name) for name in self.models.folders]})

    async def _retrieve(self, http: HttpRequest) -> Response:
        name = http.path_params["name"]
        return JSONResponse(self._card(name)) if name in self.models.folders else self._unknown(name)

    async def _complete(self, http: HttpRequest) -> Response:
        body, response = await http.body(), Response(status_code=499)
        async with create_task_group() as tasks:

            async def stop_if_they_leave() -> None:
                await http.receive()
                tasks.cancel_scope.cancel()

            tasks.start_soon(stop_if_they_leave)
            try:
                response = await self._respond(body)
            except Exception as error:
                response = error_response(*described(error))
            tasks.cancel_scope.cancel()
        return response

    async def _respond(self, body: bytes) -> Response:
        try:
            sent = json.loads(decoded(body, "The request"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise EmstremoError(f"The request is not valid JSON: {error}.") from error
        asked = _Completion.model_validate(sent)
        if asked.model not in self.models.folders:
            return self._unknown(asked.model)
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time()), "model": asked.model}
        steps = self._steps(asked)
        await anext(steps)  # a refusal comes before the first step, and so gets its own status
        if asked.stream:
            usage = bool((asked.stream_options or {}).get("include_usage"))
            return StreamingResponse(_events(head, steps, usage), media_type="text/event-stream")
        *_, last = [step async for step in steps]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": last.text},
            "finish_reason": last.finish_reason,
        }
        return JSONResponse(
            head | {"object": "chat.completion", "choices": [choice], "usage": last.usage, "emstremo": last.turn}
        )

    async def _steps(self, asked: _Completion) -> AsyncIterator[_Step]:
        only_text = EmstremoError("Only parts of type 'text' can be read.")
        try:
            request = asked.request()
        except ValidationError as error:
            raise error if asked.is_all_text() else only_text from None
        verdict = await self.queue.guard(self.models.screen, asked.model, request)
        if not (asked.is_all_text() or (verdict.reply and verdict.risk)):  # danger is answered all the same
            raise only_text
        supporter = await self.queue.wait(self.models.get, asked.model)
        async with self.queue.writing(supporter, [request], verdict) as (reply,):
            yield _Step()
            async for turn in self.queue.sentences(reply):
                yield _Step(turn.text)
        prompter = supporter.reader.prompter
        counts = {
            "prompt_tokens": reply.job.prompt_length() if reply.job else 0,
            "completion_tokens": len(prompter.tokens(turn.text)),
        }
        reason = "length" if reply.writer and reply.writer.cut_short else "stop"
        yield _Step(
            turn.text, reason, counts | {"total_tokens": sum(counts.values())}, turn.model_dump(exclude={"text"})
        )


async def _events(head: dict[str, Any], steps: AsyncIterator[_Step], with_usage: bool) -> AsyncIterator[bytes]:
    def event(content: dict[str, Any]) -> bytes:
        return b"data: " + to_json(content) + b"\n\n"

    def chunk(delta: dict[str, str], finish_reason: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return event(head | {"object": "chat.completion.chunk", "choices": choices} | more)

    yield chunk({"role": "assistant", "content": ""})
    sent = 0
    try:
        async for step in steps:
            if step.finish_reason:
                yield chunk({}, step.finish_reason, emstremo=step.turn)
            else:
                yield chunk({"content": step.text[sent:]})
            sent = len(step.text)
        if with_usage:
            yield chunk({}, choices=[], usage=step.usage)
    except Exception as error:
        yield event(error_body(*described(error)))
    yield b"data: [DONE]\n\n"
