"""What `emstremo train` does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelerate import PartialState

from emstremo.division import corpus_in
from emstremo.errors import EmstremoError
from emstremo.storage import read_figures
from emstremo.training.chat import train_chat
from emstremo.training.elicit import train_elicit
from emstremo.training.guard import train_guard
from emstremo.training.labeller import train_labeller
from emstremo.training.paper import train_paper
from emstremo.training.ranker import train_ranker
from emstremo.training.recipes import Recipe
from emstremo.weights import pick_device


def train(part: str, recipe: Recipe | None, data: Path, out: Path, device_name: str | None) -> Mapping[str, Any] | None:
    """The checkpoint's figures; None in all but the first of several processes."""
    device = pick_device(device_name)
    processes = PartialState(cpu=device.type == "cpu")
    if processes.num_processes > 1 and device.type != "cpu":
        device = processes.device  # each has its own GPU
    if recipe and recipe.start_from and recipe.start_from.resolve() == out.resolve():
        raise EmstremoError(f"This would overwrite {out}, and a killed run could not resume: choose another --out.")
    if recipe:
        {"paper": train_paper, "chat": train_chat, "elicit": train_elicit}[part](recipe, data, out, device)
    elif part == "labeller":
        train_labeller(corpus_in(data, "goemotions"), out, device)
    elif part == "ranker":
        train_ranker(data, out, device)
    else:
        train_guard(data, out, device)
    return {"checkpoint": str(out), **read_figures(out)} if processes.is_main_process else None
