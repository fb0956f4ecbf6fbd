"""Finds what ships with the package, and reads and writes checkpoint folders.

A checkpoint is config.json, weights.safetensors (only what we trained) and figures.json.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from emstremo.errors import EmstremoError, explain

FORMAT_VERSION = 1
CONFIG, WEIGHTS, FIGURES = "config.json", "weights.safetensors", "figures.json"


def shipped(*parts: str) -> Path:
    """A path under assets/ or checkpoints/: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package if (package / "assets").is_dir() else package.parent).joinpath(*parts)


class CheckpointConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION

    @field_validator("format_version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"format {version} needs a newer Emstremo")
        return version


Config = TypeVar("Config", bound=CheckpointConfig)


def read_config(folder: Path, kind: type[Config]) -> Config:
    try:
        return kind.model_validate_json(read_text(folder / CONFIG))
    except ValidationError as error:
        raise EmstremoError(f"{folder / CONFIG}: {explain(error)}") from error


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replaces files only once all are written, so that a kill or a full disk leaves the old ones."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".partial-") as staging:
        for name, content in files.items():
            Path(staging, name).write_bytes(content)
        for name in files:
            Path(staging, name).replace(folder / name)


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EmstremoError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise EmstremoError(f"{path} is not UTF-8 text: save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """A text file's lines that are not blank, each with its number."""
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    if not lines:
        raise EmstremoError(f"{path} is empty.")
    return lines


Record = TypeVar("Record", bound=BaseModel)


def read_records(path: Path, kind: type[Record]) -> list[Record]:
    """A JSON Lines file; a malformed record is named by its line."""
    records = []
    for number, line in read_lines(path):
        try:
            records.append(kind.model_validate_json(line))
        except ValidationError as error:
            raise EmstremoError(f"{path}, line {number}: {explain(error)}") from error
    return records
