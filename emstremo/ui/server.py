"""Puts the page together and serves it."""

import os

import gradio as gr
from starlette.middleware import Middleware

from emstremo.errors import EmstremoError
from emstremo.storage import read_text, shipped
from emstremo.ui.chat_tab import build_chat_tab
from emstremo.ui.gate import Gate
from emstremo.ui.models import Models, Queue
from emstremo.ui.responder import Responder
from emstremo.ui.transcript import header
from emstremo.ui.transitions_tab import build_transitions_tab

SPARE_WORKERS = 200  # beyond the queue's, so that the guard never waits behind a reply


def build_page(models: Models, queue: Queue) -> gr.Blocks:
    with gr.Blocks(title="Emstremo", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="top"):
            gr.HTML(header(models.first.guard.scripts.resources), apply_default_css=False, js_on_load=None, scale=1)
            model = gr.Dropdown(
                list(models.folders),
                value=models.default,
                label="Model",
                filterable=False,
                scale=0,
                min_width=170,
                elem_id="model",
                elem_classes="inline",
            )
        with gr.Tab("Chat"):
            build_chat_tab(page, Responder(models, queue), model)
        with gr.Tab("Transitions") as tab:
            build_transitions_tab(tab, models, model)
    return page.queue(default_concurrency_limit=None, max_size=SPARE_WORKERS, api_open=False)


def launch(
    models: Models,
    queue: Queue,
    host: str | None = None,
    port: int | None = None,
    share: bool = False,
    login: str | None = None,
    open_browser: bool = False,
) -> gr.Blocks:
    """Starts serving in the background."""
    if login is not None and not all(login.partition(":")):
        raise EmstremoError("Give the login as USER:PASSWORD.")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # some of Gradio reads only this
    os.environ["GRADIO_ANALYTICS_MAX_EVENTS"] = "1"  # or it keeps 10,000 past events, and sums them up after each
    page = build_page(models, queue)
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=share,
            inbrowser=open_browser,
            prevent_thread_lock=True,
            quiet=True,
            max_threads=queue.size + SPARE_WORKERS,
            state_session_capacity=2 * queue.size + 16,
            app_kwargs={"middleware": [Middleware(Gate, login=login)]},
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            ssr_mode=False,
            mcp_server=False,
            theme=gr.themes.Default(
                primary_hue="sky", neutral_hue="slate", font=["system-ui", "sans-serif"], font_mono=["monospace"]
            ),
            css_paths=shipped("assets", "page.css"),
            head=f"<script>{read_text(shipped('assets', 'page.js'))}</script>",
        )
    except OSError as error:
        raise EmstremoError("Cannot listen on that address and port: choose another with --port or --host.") from error
    return page
