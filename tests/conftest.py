import json
import os
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from transformers import BartConfig, BartForConditionalGeneration, LlamaConfig, LlamaForCausalLM

from emstremo import Emstremo
from emstremo.cli import main
from emstremo.conversation import Request
from emstremo.model.checkpoint import build_network
from emstremo.model.config import ModelConfig
from emstremo.training.recipes import BART, SMOLLM
from emstremo.training.written import read_written
from emstremo.weights import Pretrained, save_checkpoint

pytest_plugins = ["tiny_networks"]
ROOT = Path(__file__).parent.parent
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    assert ended.value.code == 0


def request_of(*texts, **options):
    """Texts alternate between seeker and supporter, and end with the seeker."""
    roles = ["user", "assistant"]
    messages = [{"role": roles[(len(texts) - 1 - index) % 2], "content": text} for index, text in enumerate(texts)]
    return Request(messages=messages, **options)


@pytest.fixture(scope="session")
def paper():
    return Emstremo.load("paper", device="cpu")


@pytest.fixture(scope="session")
def default():
    return Emstremo.load(device="cpu")


@pytest.fixture(scope="session")
def tiny_bart(tmp_path_factory):
    """A random backbone with the real tokenizer. It says a few lower-case words and stops."""
    torch.manual_seed(0)
    folder, tokenizer = tmp_path_factory.mktemp("bart"), BART.tokenizer()
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in {"layers": 1, "attention_heads": 1, "ffn_dim": 16}.items()
    }
    backbone = BartForConditionalGeneration(BartConfig(d_model=16, **sizes))
    backbone.final_logits_bias[
        0, tokenizer(" rain tea road lamp tree door cloud", add_special_tokens=False).input_ids
    ] = 5
    backbone.final_logits_bias[0, tokenizer.eos_token_id] = 7
    backbone.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("llama"), SMOLLM.tokenizer()
    config = LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_checkpoint(tiny_bart, tmp_path_factory):
    config = ModelConfig(backbone=Pretrained(name=str(tiny_bart)), lora_rank=2, knowledge_width=4)
    save_checkpoint(folder := tmp_path_factory.mktemp("tiny"), config, build_network(config), {})
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_checkpoint):
    return Emstremo.load(tiny_checkpoint, device="cpu")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A few of our own dialogues, laid out as ESConv's split files."""
    folder, dialogues = tmp_path_factory.mktemp("corpus"), read_written("train")[:16]
    for split, part in {"train": dialogues[:12], "valid": dialogues[12:]}.items():
        (folder / f"{split}.txt").write_text("".join(json.dumps(each.model_dump()) + "\n" for each in part))
    return folder


def as_file(content, name="chat.json"):
    """As the page sends it."""
    content = content.encode() if isinstance(content, str) else content
    return {"name": name, "size": len(content), "base64": b64encode(content).decode()}


def session_after(patches):
    sessions = [patch["state"]["session"] for patch in patches if "session" in patch.get("state", {})]
    return sessions[-1] if sessions else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Server:
    url: str
    pid: int
    folder: Path  # its working and temporary folder, with its log


@contextmanager
def served(folder, *arguments):
    """`python app.py`, as a user starts it."""
    port = free_port()
    environment = os.environ | {"GRADIO_SERVER_PORT": str(port), "TMPDIR": str(folder), "PYTHONUNBUFFERED": "1"}
    with (folder / "log").open("w") as log:
        command = [sys.executable, ROOT / "app.py", *arguments]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 600
        while "Emstremo is at" not in (log := (folder / "log").read_text()):
            assert process.poll() is None and time.monotonic() < deadline, log
            time.sleep(0.2)
        yield Server(f"http://127.0.0.1:{port}", process.pid, folder)
    finally:
        process.kill()
        process.wait()
