"""Builds a network from its config, and finds and loads trained ones."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from emstremo.errors import EmstremoError
from emstremo.model.aligner import Aligner
from emstremo.model.causal import CausalNetwork
from emstremo.model.config import ModelConfig
from emstremo.model.elicit import ElicitNetwork
from emstremo.model.network import Network
from emstremo.model.seq2seq import Seq2SeqNetwork
from emstremo.storage import CONFIG, EVIDENCE, read_config, shipped
from emstremo.weights import load_weights, read_weights

MODEL_NAMES = ("chat", "paper", "elicit")  # the first one shipped is the default
ARCHITECTURES: dict[str, tuple[Any, Any]] = {
    "causal": (CausalNetwork, AutoModelForCausalLM),
    "elicit": (ElicitNetwork, AutoModelForCausalLM),
    "seq2seq": (Seq2SeqNetwork, AutoModelForSeq2SeqLM),
}


def shipped_models() -> list[str]:
    return [name for name in MODEL_NAMES if shipped("checkpoints", name, CONFIG).exists()]


def find_checkpoint(model: str | Path | None) -> Path:
    names = shipped_models()
    if model is None or model in names:
        return shipped("checkpoints", str(model or names[0]))
    if not (folder := Path(model).expanduser()).is_dir():
        raise EmstremoError(f"No model {str(model)!r}: name {', '.join(names)}, or a checkpoint folder.")
    return folder


def build_network(config: ModelConfig) -> Network:
    network, loader = ARCHITECTURES[config.architecture]
    return network(config, config.backbone.load(loader))


def own_weights(network: Network) -> dict[str, Tensor]:
    """All but the backbone's, and its word embeddings."""
    weights = {name: weight for name, weight in network.state_dict().items() if not name.startswith("backbone.")}
    return weights | {"words": network.backbone.get_input_embeddings().weight}


def hollow_network(config: ModelConfig, weights: dict[str, Tensor]) -> Network:
    """From `own_weights`, for a runtime that has the backbone's."""
    kind, loader = ARCHITECTURES[config.architecture]
    with torch.device("meta"):
        backbone = loader.from_config(AutoConfig.from_pretrained(config.backbone.folder()), dtype=torch.float32)
    backbone.get_input_embeddings().weight = nn.Parameter(weights["words"])
    network = kind(config.model_copy(update={"lora_rank": None}), backbone)
    network.load_state_dict(weights, strict=False)
    return network.requires_grad_(False).eval()


def load_network(folder: Path, device: torch.device) -> Network:
    """For serving: adapters merged, nothing trainable."""
    network = build_network(read_config(folder, ModelConfig))
    load_weights(folder, network)
    network.merge_adapters()
    return network.requires_grad_(False).to(device).eval()


def read_transitions(folder: Path) -> tuple[NDArray[np.float64], dict[str, int], dict[str, NDArray[np.float64]]]:
    """A checkpoint's matrices, the dialogues behind each row, and any other evidence, without loading its backbone."""
    config = read_config(folder, ModelConfig)
    if config.elicits:
        raise EmstremoError("The elicit model has no strategies, and so no transition graphs.")
    aligner = Aligner(1, config.strategy_to_emotion).requires_grad_(False)
    aligner.transition_logits.copy_(read_weights(folder)["aligner.transition_logits"])
    evidence = read_weights(folder, EVIDENCE) if (folder / EVIDENCE).exists() else {}
    arrays = {name: tensor.double().numpy() for name, tensor in evidence.items()}
    return aligner.transitions().double().numpy(), config.dialogues_by_emotion, arrays
