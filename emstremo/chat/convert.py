"""Writes all that the CPU's fast path loads: `python -m emstremo.chat.convert CHECKPOINT OUT`."""

import json
import sys
from pathlib import Path

import safetensors.torch
import torch

from emstremo.chat.drafts import learn_followers
from emstremo.chat.loading import FOLLOWERS, NODE_VECTORS, OWN_WEIGHTS
from emstremo.chat.reader import Reader
from emstremo.model.checkpoint import load_network, own_weights
from emstremo.model.inputs import Nodes
from emstremo.perception.ranker import Ranker
from emstremo.runtime.export import export
from emstremo.storage import shipped


def convert(checkpoint: Path, out: Path) -> None:
    cpu = torch.device("cpu")
    network, ranker = load_network(checkpoint, cpu), Ranker.load(shipped("checkpoints", "ranker"), cpu)
    reader, config = Reader(network, ranker), network.config
    out.mkdir()
    vectors = reader.node_vectors(ranker.config.nodes)
    safetensors.torch.save_file({"vectors": vectors}, out / NODE_VECTORS)
    safetensors.torch.save_file(own_weights(network), out / OWN_WEIGHTS)
    followers = learn_followers(reader.prompter.tokenizer)
    (out / FOLLOWERS).write_text(json.dumps([[*run, follower] for run, follower in followers.items()]))
    export(network, Nodes(vectors[None, : config.situation_nodes], vectors[None, : config.post_nodes]), out)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
