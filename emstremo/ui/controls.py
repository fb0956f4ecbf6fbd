"""Gradio lays the page out; these tie its controls to page.js, which fills the slots with what the server sends."""

from typing import Any

import gradio as gr


def html(content: str, **options: Any) -> gr.HTML:
    return gr.HTML(content, apply_default_css=False, js_on_load=None, **options)


def slot(name: str, classes: str = "", content: str = "") -> str:
    return f'<div id="{name}" class="{classes}">{content}</div>'


def figures(*names: str) -> str:
    return f'<div class="figures">{"".join(slot(name, "figure") for name in names)}</div>'


def choice(choices: Any, label: str, **options: Any) -> gr.Dropdown:
    return gr.Dropdown(choices, label=label, filterable=False, interactive=True, elem_classes="inline", **options)


def message_box(label: str, placeholder: str, **options: Any) -> gr.Textbox:
    return gr.Textbox(
        label=label, placeholder=placeholder, container=False, interactive=True, max_lines=4, scale=1, **options
    )


def report(tab: str, **controls: Any) -> None:
    """page.js sends the controls' values with each of that tab's actions."""
    for name, control in controls.items():
        control.change(None, control, js=f"(value) => emstremo.set('{tab}', '{name}', value)")


def on_open(tab: gr.Tab, name: str, view: str = "") -> None:
    # A plot drawn while hidden gets the wrong size, so each is drawn when its tab opens.
    tab.select(None, js=f"() => emstremo.open('{name}', '{view}')")
