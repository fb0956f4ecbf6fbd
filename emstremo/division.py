"""Finds a split of ESConv: in the split files, or in one file that holds all the dialogues."""

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from emstremo.corpus import Dialogue
from emstremo.errors import EmstremoError
from emstremo.storage import read_records, read_text, shipped

SPLITS = ("train", "valid", "test")
HELD_OUT_SHARE = 0.15  # each for validation and for test, as in the official division


def corpus_in(data: Path, name: str) -> Path:
    """`--data` may be a corpus's own folder or file, or the folder that holds them all."""
    return data / name if (data / name).is_dir() else data


def read_esconv(data: Path, split: str) -> list[Dialogue]:
    if split not in SPLITS:
        raise EmstremoError(f"No split {split[:40]!r}: choose {', '.join(SPLITS)}.")
    place = corpus_in(data, "esconv")
    if place.is_dir():
        unsplit = [path for path in place.iterdir() if path.name.lower() == "esconv.json"]
        if (place / f"{split}.txt").exists() or not unsplit:
            return read_records(place / f"{split}.txt", Dialogue)
        place = unsplit[0]
    splits = divide(read_records(place, Dialogue))
    if not splits[split]:
        raise EmstremoError(f"{place} has no dialogue for the {split} split. Give at least three of your own.")
    return splits[split]


def fingerprint(dialogue: Dialogue) -> str:
    """Of its letters and digits, which both of ESConv's forms share."""
    letters = filter(str.isalnum, "".join(line.text for line in dialogue.dialog).lower())
    return sha256("".join(letters).encode()).hexdigest()[:10]


def divide(dialogues: Sequence[Dialogue]) -> dict[str, list[Dialogue]]:
    """ESConv's own go where the official division has them. Others go by their fingerprints, whatever their order."""
    official: dict[str, list[str]] = json.loads(read_text(shipped("assets", "esconv-division.json")))
    by_mark: dict[str, list[Dialogue]] = {}
    for dialogue in dialogues:  # copies stay together
        by_mark.setdefault(fingerprint(dialogue), []).append(dialogue)
    others = sorted(set(by_mark).difference(*official.values()))
    held_out = max(int(len(others) >= len(SPLITS)), round(HELD_OUT_SHARE * len(others)))
    added = {"valid": others[:held_out], "test": others[held_out : 2 * held_out], "train": others[2 * held_out :]}
    return {
        split: [each for mark in official[split] + added[split] for each in by_mark.get(mark, ())] for split in SPLITS
    }
