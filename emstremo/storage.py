"""Finds what ships with the package, and reads and writes checkpoint folders.

A checkpoint is config.json, weights.safetensors (only what we trained) and figures.json. One with transition
matrices may also have evidence.safetensors: see training/evidence.py.
"""

import json
from collections.abc import Callable, Mapping
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_core import from_json

from emstremo.errors import EmstremoError, explain

FORMAT_VERSION = 1
CONFIG, WEIGHTS, FIGURES = "config.json", "weights.safetensors", "figures.json"
EVIDENCE = "evidence.safetensors"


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


def decoded(content: bytes, name: object) -> str:
    try:
        return TextIOWrapper(BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeError as error:
        raise EmstremoError(f"{name} is not UTF-8 text: save it as UTF-8.") from error


def read_text(path: Path) -> str:
    try:
        return decoded(path.read_bytes(), path)
    except OSError as error:
        raise EmstremoError(f"Cannot read {path}: {error.strerror}.") from error


def read_figures(folder: Path) -> dict[str, Any]:
    return json.loads(read_text(folder / FIGURES))


def _lines(text: str, name: object) -> list[tuple[int, str]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise EmstremoError(f"{name} is empty.")
    return lines


def read_lines(path: Path) -> list[tuple[int, str]]:
    """A text file's lines that are not blank, each with its number."""
    return _lines(read_text(path), path)


Record = TypeVar("Record", bound=BaseModel)


def parse_records(text: str, name: object, kind: type[Record]) -> list[Record]:
    """JSON Lines, a JSON array, or one record over many lines. A malformed record is named by its position."""
    lines = _lines(text, name)
    first = lines[0][1].strip()
    spans_lines = first.startswith("{") and not first.endswith("}") and not lines[-1][1].startswith("{")
    if first.startswith("[") or spans_lines:
        try:
            found = from_json(text)
        except ValueError as error:
            raise EmstremoError(f"{name} is not valid JSON: {error}.") from error
        parts = [(f"record {number}", each) for number, each in enumerate(found if first[0] == "[" else [found], 1)]
        validate: Callable[[Any], Record] = kind.model_validate
    else:
        parts, validate = [(f"line {number}", line) for number, line in lines], kind.model_validate_json
    records = []
    for place, part in parts:
        try:
            records.append(validate(part))
        except ValidationError as error:
            raise EmstremoError(f"{name}, {place}: {explain(error)}") from error
    return records


def read_records(path: Path, kind: type[Record]) -> list[Record]:
    return parse_records(read_text(path), path, kind)


def read_assets(folder: str, kind: type[Record]) -> list[list[Record]]:
    """The records of each file in a folder of ours."""
    return [read_records(path, kind) for path in sorted(shipped("assets", folder).glob("*.jsonl"))]
