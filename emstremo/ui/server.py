"""Puts the page together and serves it."""

import json
import os

import gradio as gr
from starlette.middleware import Middleware

from emstremo.errors import EmstremoError
from emstremo.figures.style import PLOT_CONFIG
from emstremo.labels import STRATEGY_MEANINGS
from emstremo.storage import read_text, shipped
from emstremo.ui.aim_tab import build_aim_tab
from emstremo.ui.chat_tab import build_chat_tab
from emstremo.ui.controls import choice, html, on_open, report
from emstremo.ui.course_tab import COUNTS, build_course_tab
from emstremo.ui.gate import Gate
from emstremo.ui.models import Models
from emstremo.ui.protocol import MAX_FILE_BYTES
from emstremo.ui.queue import Queue
from emstremo.ui.replay_tab import build_replay_tab
from emstremo.ui.routes import build_routes
from emstremo.ui.transcript import header, strategy_label
from emstremo.ui.transitions_tab import build_transitions_tab


def build_page(models: Models) -> gr.Blocks:
    def tab(label: str, name: str) -> gr.Tab:
        on_open(built := gr.Tab(label), name)
        return built

    with gr.Blocks(title="Emstremo", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="top"):
            html(header(models.first.guard.scripts.resources), scale=1)
            model = choice(list(models.transitions), "Model", scale=0, min_width=170, elem_id="model")
        report("all", model=model)
        with tab("Chat", "chat"):
            build_chat_tab(page, model)
        with tab("Aim", "aim"):
            build_aim_tab()
        with tab("Replay", "replay"):
            build_replay_tab()
        with tab("Transitions", "transitions"):
            build_transitions_tab(models)
        with tab("Tone over time", "course"):
            build_course_tab()
        with tab("About", "about"):
            strategies = "".join(
                f"<li>{strategy_label(name)} {meaning}</li>" for name, meaning in STRATEGY_MEANINGS.items()
            )
            html(read_text(shipped("assets", "about.html")).replace("<!-- strategies -->", strategies))
    return page


def _head() -> str:
    settings = {"plot": PLOT_CONFIG, "maxFileBytes": MAX_FILE_BYTES, "fewestDialogues": COUNTS[0]}
    scripts = "\n".join(read_text(shipped("assets", name)) for name in ("patches.js", "page.js"))
    return f"<script>(() => {{ const settings = {json.dumps(settings)};\n{scripts} }})();</script>"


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
    page = build_page(models)
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=share,
            inbrowser=open_browser,
            prevent_thread_lock=True,
            quiet=True,
            app_kwargs={"middleware": [Middleware(Gate, ours=build_routes(models, queue), login=login)]},
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            ssr_mode=False,
            mcp_server=False,
            theme=gr.themes.Default(
                primary_hue="sky", neutral_hue="slate", font=["system-ui", "sans-serif"], font_mono=["monospace"]
            ),
            css_paths=shipped("assets", "page.css"),
            head=_head(),
        )
    except OSError as error:
        raise EmstremoError("Cannot listen on that address and port: choose another with --port or --host.") from error
    return page
