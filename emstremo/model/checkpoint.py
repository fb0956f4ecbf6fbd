"""Builds a network from its config, and finds and loads trained ones."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from emstremo.errors import EmstremoError
from emstremo.model.aligner import Aligner
from emstremo.model.causal import CausalNetwork
from emstremo.model.config import ModelConfig
from emstremo.model.network import Network
from emstremo.model.seq2seq import Seq2SeqNetwork
from emstremo.storage import CONFIG, read_config, shipped
from emstremo.weights import load_weights, read_weights

MODEL_NAMES = ("chat", "paper")  # the first one shipped is the default


def shipped_models() -> list[str]:
    return [name for name in MODEL_NAMES if shipped("checkpoints", name, CONFIG).exists()]


def find_checkpoint(model: str | Path | None) -> Path:
    names = shipped_models()
    if model is None or model in names:
        return shipped("checkpoints", str(model or names[0]))
    if not (folder := Path(model).expanduser()).is_dir():
        raise EmstremoError(f"No model {str(model)!r}: name {' or '.join(names)}, or a checkpoint folder.")
    return folder


def build_network(config: ModelConfig) -> Network:
    if config.architecture == "causal":
        return CausalNetwork(config, config.backbone.load(AutoModelForCausalLM))
    return Seq2SeqNetwork(config, config.backbone.load(AutoModelForSeq2SeqLM))


def load_network(folder: Path, device: torch.device) -> Network:
    """For serving: adapters merged, nothing trainable."""
    network = build_network(read_config(folder, ModelConfig))
    load_weights(folder, network)
    network.merge_adapters()
    return network.requires_grad_(False).to(device).eval()


def read_transitions(folder: Path) -> tuple[NDArray[np.float64], dict[str, int]]:
    """A checkpoint's matrices and the dialogues behind each row, without loading its backbone."""
    config = read_config(folder, ModelConfig)
    aligner = Aligner(1, config.strategy_to_emotion).requires_grad_(False)
    aligner.transition_logits.copy_(read_weights(folder)["aligner.transition_logits"])
    return aligner.transitions().double().numpy(), config.dialogues_by_emotion
