"""Trains the commonsense ranker on ATOMIC and on COMET's outputs for ESConv."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import cross_entropy

from emstremo.errors import EmstremoError
from emstremo.labels import RELATIONS
from emstremo.perception.encoder import in_batches
from emstremo.perception.ranker import Ranker, RankerConfig, node_name
from emstremo.storage import read_lines, read_records
from emstremo.training.loop import Job, fit, length_batches, mixed_precision
from emstremo.weights import save_checkpoint

Inferences = dict[str, list[str]]  # text -> nodes
EPOCHS = 40
BATCH = 64
ATOMIC_WEIGHT = 0.3


class _CometRecord(BaseModel):
    text: str
    inferences: list[tuple[str, str]]


def read_comet(path: Path) -> Inferences:
    return {
        record.text: list(dict.fromkeys(node_name(*pair) for pair in record.inferences))
        for record in read_records(path, _CometRecord)
        if record.inferences
    }


def read_atomic(path: Path) -> Inferences:
    events: Inferences = defaultdict(list)
    try:
        for row in csv.DictReader(line for _, line in read_lines(path)):
            # Seekers write in the first person.
            event = row["event"].replace("PersonX's", "my").replace("PersonX", "I").replace("PersonY", "someone")
            tails = (
                (relation, tail.lower().strip(" .")) for relation in RELATIONS for tail in json.loads(row[relation])
            )
            events[event] += [node_name(relation, tail) for relation, tail in tails if tail != "none"]
    except (KeyError, TypeError, ValueError) as error:
        raise EmstremoError(f"{path} is not ATOMIC's CSV, with an event and a JSON list for each relation.") from error
    return events


def recall(ranked: Sequence[Sequence[str]], truth: Inferences) -> float:
    """The share of COMET's nodes that were retrieved, averaged over texts."""
    shares = [len(set(found) & set(nodes)) / len(nodes) for found, nodes in zip(ranked, truth.values(), strict=True)]
    return sum(shares) / len(shares)


def train_ranker(data: Path, out: Path, device: torch.device) -> None:
    comet, valid, test = (read_comet(data / "comet" / f"{split}.jsonl") for split in ("train", "valid", "test"))
    atomic = read_atomic(data / "atomic" / "v4_atomic_trn.csv")
    comet_counts, atomic_counts = (
        Counter(node for nodes in part.values() for node in nodes) for part in (comet, atomic)
    )
    nodes = sorted(
        {n for n, count in comet_counts.items() if count >= 2} | {n for n, c in atomic_counts.items() if c >= 10}
    )
    column = {node: index for index, node in enumerate(nodes)}
    torch.manual_seed(0)
    ranker = Ranker(RankerConfig(nodes=tuple(nodes))).to(device).eval()

    def prepare(inferences: Inferences) -> tuple[Tensor, Tensor]:
        targets = torch.zeros(len(inferences), len(nodes), device=device)
        for row, names in enumerate(inferences.values()):
            targets[row, [column[name] for name in names if name in column]] = 1
        with mixed_precision(device):
            return in_batches(ranker.encoder, list(inferences)), targets / targets.sum(1, keepdim=True).clamp(min=1)

    (posts, post_targets), (events, event_targets), (valid_posts, _) = map(prepare, (comet, atomic, valid))
    # ATOMIC teaches what goes with what, but its events are mostly cheerful: its own prior is kept apart.
    atomic_shift = (event_targets.mean(0) + 1e-5).log() - (post_targets.mean(0) + 1e-5).log()
    *_, node_bias = ranker.head.parameters()
    node_bias.data.copy_((post_targets.mean(0) + 1e-5).log())

    def loss(rows: list[int]) -> Tensor:
        drawn = torch.randint(len(events), (BATCH,))
        on_atomic = cross_entropy(ranker.head(events[drawn]).float() + atomic_shift, event_targets[drawn])
        return cross_entropy(ranker.head(posts[rows]).float(), post_targets[rows]) + ATOMIC_WEIGHT * on_atomic

    batches = [
        batch for epoch in range(EPOCHS) for batch in length_batches(range(len(posts)), lambda _: 0, BATCH, epoch)
    ]
    job = Job(ranker, batches, loss, lambda: -recall(ranker.rank(valid_posts, 30), valid), 1e-3, validations=10)
    fit(job, out, device)

    commonest = [node for node, _ in comet_counts.most_common(30)]
    figures = {
        "valid_recall_at_30": round(recall(ranker.top_nodes(list(valid), 30), valid), 4),
        "test_recall_at_30": round(recall(ranker.top_nodes(list(test), 30), test), 4),
        "test_recall_of_30_commonest": round(recall([commonest] * len(test), test), 4),
    }
    save_checkpoint(out, ranker.config, ranker, figures)
