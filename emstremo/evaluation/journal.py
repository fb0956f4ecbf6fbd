"""Keeps an evaluation's results on disk as they come, so that a killed one resumes."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from tqdm import tqdm

from emstremo.storage import read_records, read_text, write_files

Record = TypeVar("Record", bound=BaseModel)


def journalled(
    path: Path, kind: type[Record], total: int, settings: object, batches: Callable[[int], Iterable[Sequence[Record]]]
) -> list[Record]:
    """`batches` gives all but so many first records. Records made under other `settings` are made again."""
    stamp, fingerprint = path.with_name(f".{path.name}.settings"), sha256(repr(settings).encode()).hexdigest()
    resumes = path.exists() and stamp.exists() and read_text(stamp) == fingerprint
    records = read_records(path, kind) if resumes else []
    with tqdm(total=total, initial=len(records), desc=path.stem, mininterval=2) as progress:
        for batch in batches(len(records)) if len(records) < total else ():
            records += batch
            lines = "".join(record.model_dump_json(exclude_defaults=True) + "\n" for record in records)
            write_files(path.parent, {path.name: lines.encode(), stamp.name: fingerprint.encode()})
            progress.update(len(batch))
    return records
