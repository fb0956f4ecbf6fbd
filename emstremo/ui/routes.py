"""Our own routes, beside Gradio's: the page's actions, Plotly's script, and the OpenAI interface.

Actions do not go through Gradio's queue, whose polling alone would add more to a turn than the page may.
"""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from emstremo.ui.aim_tab import Aiming, draw_aims
from emstremo.ui.course_tab import Sample, draw_course
from emstremo.ui.failures import described
from emstremo.ui.models import Models
from emstremo.ui.openai_api import OpenAIApi
from emstremo.ui.protocol import Patches
from emstremo.ui.queue import Queue
from emstremo.ui.replay_tab import Step, replay
from emstremo.ui.responder import Action, Responder
from emstremo.ui.transitions_tab import Choices, draw_transitions

MAX_BODY_BYTES = 64 * 2**20
TABS: dict[str, tuple[type[BaseModel], Callable[[Models, Queue, Any], Patches]]] = {
    "chat": (Action, lambda *given: Responder(*given).patches()),
    "aim": (Aiming, draw_aims),
    "replay": (Step, replay),
    "transitions": (Choices, draw_transitions),
    "course": (Sample, draw_course),
}


async def patches_for(tab: str, models: Models, queue: Queue, body: bytes) -> Patches:
    kind, handler = TABS[tab]
    try:
        async for patch in handler(models, queue, kind.model_validate_json(body)):
            yield patch
    except Exception as error:
        yield {"notice": described(error)[1]}


def build_routes(models: Models, queue: Queue) -> Starlette:
    def action(tab: str) -> Route:
        async def endpoint(request: Request) -> Response:
            body = await request.body()
            lines = (to_json(patch) + b"\n" async for patch in patches_for(tab, models, queue, body))
            return StreamingResponse(lines, media_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})

        return Route(f"/page/{tab}", endpoint, methods=["POST"])

    async def plotly(_: Request) -> Response:
        return FileResponse(
            str(files("plotly") / "package_data" / "plotly.min.js"), headers={"Cache-Control": "max-age=86400"}
        )

    api = OpenAIApi(models, queue)
    routes = [*map(action, TABS), Route("/page/plotly.js", plotly), *api.routes()]
    return Starlette(routes=routes, exception_handlers=api.exception_handlers(), max_body_size=MAX_BODY_BYTES)
