"""The models that one server offers."""

from pathlib import Path
from threading import Lock

from emstremo.chat.supporter import Emstremo
from emstremo.figures.graph import Transitions
from emstremo.model.checkpoint import find_checkpoint, read_transitions, shipped_models


class Models:
    """The first is loaded at once; the others when a visitor first picks them."""

    def __init__(self, first: str | None = None, device: str | None = None, region: str | None = None) -> None:
        folder = find_checkpoint(first).resolve()
        others = {name: find_checkpoint(name).resolve() for name in shipped_models()}
        self.default = folder.name if others.get(folder.name, folder) == folder else f"{folder.name} (yours)"
        self.folders: dict[str, Path] = {self.default: folder} | others
        self.transitions = {name: Transitions(*read_transitions(path)) for name, path in self.folders.items()}
        self._device, self._region, self._loading = device, region, Lock()
        self._loaded: dict[str, Emstremo] = {}
        self.first = self.get(self.default)

    def known(self, name: str | None) -> str:
        return name if name in self.folders else self.default

    def get(self, name: str) -> Emstremo:
        if name not in self._loaded:
            with self._loading:
                if name not in self._loaded:
                    self._loaded[name] = Emstremo.load(self.folders[name], self._device, self._region)
        return self._loaded[name]
