"""Table 1's row for one system, with the rows that stand beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from emstremo.conversation import Text
from emstremo.errors import EmstremoError
from emstremo.evaluation.intervals import Measure, differences, perplexity_of, with_intervals
from emstremo.evaluation.overlap import overlap, variety
from emstremo.evaluation.targets import Target, Written
from emstremo.storage import read_lines, read_records

REPLIES = "replies.jsonl"
CONSTANT_SENTENCE = "I am sorry to hear that. I think it is a good idea to talk about how you feel. What do you think?"
PAPER_BART = {"B-1": 23.43, "B-2": 9.87, "B-3": 5.16, "B-4": 3.05, "R-L": 19.98, "D-1": 2.94, "D-2": 14.13}


class _Theirs(BaseModel):
    text: Text | None  # None in our own files, for a target outside the table


def read_replies(path: Path, targets: Sequence[Target]) -> list[Written]:
    """Another system's, in the targets' order: JSON with a `text` for each, or else a reply a line."""
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or read_lines(path)[0][1].lstrip().startswith("{"):
        texts = [each.text for each in read_records(path, _Theirs) if each.text is not None]
    else:
        texts = [line.strip() for _, line in read_lines(path)]
    if len(texts) != len(targets):
        raise EmstremoError(
            f"{path} has {len(texts):,} replies for {len(targets):,} targets. Blank lines do not count; "
            "--write-targets lists the targets in order."
        )
    return [
        Written(text=text, reference=target.example.reply, dialogue=target.dialogue)
        for text, target in zip(texts, targets, strict=True)
    ]


def _measures(written: Sequence[Written]) -> dict[str, Measure]:
    measures = overlap([each.text or "" for each in written], [each.reference for each in written])
    if all(each.surprises for each in written):
        measures["perplexity"] = perplexity_of([each.surprises for each in written])
    return measures


def read_rival(folder: Path | None, targets: Sequence[Target]) -> list[Written] | None:
    """The replies that another evaluation left in `folder`."""
    if folder is None:
        return None
    rival = [each for each in read_records(folder / REPLIES, Written) if each.text is not None]
    if [each.reference for each in rival] != [target.example.reply for target in targets if target.in_table]:
        raise EmstremoError(f"{folder} holds replies to other targets: use the same --data, --split and --targets.")
    return rival


def table_row(written: Sequence[Written], rival: Sequence[Written] | None) -> dict[str, Any]:
    written = [each for each in written if each.text is not None]
    if not written:
        return {}
    dialogues, references = [each.dialogue for each in written], [each.reference for each in written]
    ours = _measures(written)
    beside = {
        "paper_bart_on_test": PAPER_BART,
        "constant_sentence": with_intervals(overlap([CONSTANT_SENTENCE] * len(written), references), dialogues),
        "people": with_intervals(variety(references), dialogues),
    }
    row = {"replies": len(written), **with_intervals(ours, dialogues), "beside": beside}
    return row | ({"difference": with_intervals(differences(ours, _measures(rival)), dialogues)} if rival else {})
