"""The models that one server offers."""

from pathlib import Path
from threading import Lock
from typing import Any

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.figures.graph import Transitions
from emstremo.model.checkpoint import find_checkpoint, read_transitions, shipped_models
from emstremo.model.config import ModelConfig
from emstremo.safety.guard import Verdict
from emstremo.storage import read_config


class Models:
    """The chat's default is loaded at once; the others when a visitor first needs them."""

    def __init__(self, first: str | None = None, device: str | None = None, region: str | None = None) -> None:
        folder = find_checkpoint(first).resolve()
        others = {name: find_checkpoint(name).resolve() for name in shipped_models()}
        name = folder.name if others.get(folder.name, folder) == folder else f"{folder.name} (yours)"
        self.folders: dict[str, Path] = {name: folder} | others
        eliciting = [name for name, path in self.folders.items() if read_config(path, ModelConfig).elicits]
        self.transitions = {  # of the models that the chat can use
            name: Transitions(*read_transitions(path)) for name, path in self.folders.items() if name not in eliciting
        }
        self.default, self.eliciting = next(iter(self.transitions)), next(iter(eliciting), None)
        self._device, self._region, self._loading = device, region, Lock()
        self._loaded: dict[str, Emstremo[Any]] = {}
        self.first = self.get(self.default)

    def known(self, name: str | None) -> str:
        return name if name in self.transitions else self.default

    def screen(self, name: str, request: Request) -> Verdict:
        """By the model that is always loaded, for the one named."""
        return self.first.screen(request, elicits=name not in self.transitions)

    def is_loaded(self, name: str) -> bool:
        return name in self._loaded

    def get(self, name: str) -> Emstremo[Any]:
        if name not in self._loaded:
            with self._loading:
                if name not in self._loaded:
                    self._loaded[name] = Emstremo.load(self.folders[name], self._device, self._region)
        return self._loaded[name]
