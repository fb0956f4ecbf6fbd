"""Stands before every route: the optional login, our own routes, and the few of Gradio's that the page needs.

Gradio also has routes that write to disk, fetch other hosts or show usage. None of them is on the list.
"""

import re
from base64 import b64encode
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from emstremo.ui.openai_api import error_response

_OURS = re.compile(r"/(?:page|v1)/.*")
_GRADIOS = re.compile(
    r"/(?:|config/?|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(?:assets|static|svelte)/.+"
    r"|gradio_api/(?:info/?|app_id))"
)
_STARTUP = "/gradio_api/startup-events"


class Gate:
    def __init__(self, app: ASGIApp, ours: ASGIApp, login: str | None = None) -> None:
        self.app, self.ours, self.started = app, ours, False
        self.accepted = [b"Basic " + b64encode(login.encode()), b"Bearer " + login.encode()] if login else []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.app if scope["type"] == "lifespan" else self._route(scope))(scope, receive, send)

    def _route(self, scope: Scope) -> ASGIApp:
        path = scope["path"]
        if path == _STARTUP and not self.started:  # Gradio calls it once, on itself
            self.started = True
            return self.app
        given = Headers(scope=scope).get("authorization", "").encode("latin-1")
        if self.accepted and not any(compare_digest(given, each) for each in self.accepted):
            if path.startswith("/v1/"):
                return error_response(401, "Give the server's login, as USER:PASSWORD, for the API key.")
            return PlainTextResponse(
                "Please log in.", 401, {"WWW-Authenticate": 'Basic realm="Emstremo", charset="UTF-8"'}
            )
        if _OURS.fullmatch(path):
            return self.ours
        return self.app if _GRADIOS.fullmatch(path) else PlainTextResponse("Not found.", 404)
