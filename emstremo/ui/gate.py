"""Stands before every route: the optional login, and a list of the few routes that the page needs.

Gradio also has routes that write to disk, fetch other hosts or show usage. None of them is on the list.
"""

import re
from base64 import b64encode
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY_BYTES = 64 * 2**20
_NEEDED = re.compile(
    r"/(?:|config/?|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(?:assets|static|svelte)/.+"
    r"|gradio_api/(?:info/?|app_id|queue/(?:join|data)|cancel|reset|heartbeat/[\w-]+))"
)
_STARTUP = "/gradio_api/startup-events"


class Gate:
    def __init__(self, app: ASGIApp, login: str | None = None) -> None:
        self.app, self.started = app, False
        self.authorization = b"Basic " + b64encode(login.encode()) if login else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.app if scope["type"] == "lifespan" else self._route(scope))(scope, receive, send)

    def _route(self, scope: Scope) -> ASGIApp:
        if scope["path"] == _STARTUP and not self.started:  # Gradio calls it once, on itself
            self.started = True
            return self.app
        headers = Headers(scope=scope)
        if self.authorization and not compare_digest(headers.get("authorization", "").encode(), self.authorization):
            return PlainTextResponse(
                "Please log in.", 401, {"WWW-Authenticate": 'Basic realm="Emstremo", charset="UTF-8"'}
            )
        if not _NEEDED.fullmatch(scope["path"]):
            return PlainTextResponse("Not found.", 404)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"The request is over {MAX_BODY_BYTES // 2**20} MB.", 413)
        return self.app
