"""Loads a checkpoint into the fastest runtime for the device. For the CPU it is converted once, and cached."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from platform import machine

import safetensors.torch
import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from torch import Tensor

from emstremo.chat.drafts import Followers, learn_followers
from emstremo.model.checkpoint import hollow_network, load_network
from emstremo.model.config import ModelConfig
from emstremo.runtime.base import Runtime
from emstremo.runtime.onnx_runtime import OnnxRuntime
from emstremo.runtime.torch_runtime import TorchRuntime
from emstremo.storage import CONFIG, WEIGHTS, read_config, shipped
from emstremo.weights import half_precision, read_weights

OWN_WEIGHTS, NODE_VECTORS, FOLLOWERS, SIZES = "own.safetensors", "nodes.safetensors", "followers.json", "sizes.json"
_CONVERTING_CODE = (
    "model/*.py",
    "runtime/*.py",
    "chat/convert.py",
    "chat/reader.py",
    "perception/encoder.py",
    "weights.py",
)
KEPT_BYTES = 3 * 2**30  # of other models' conversions, the most recently used


@dataclass
class Loaded:
    runtime: Runtime
    followers: Followers
    node_vectors: Tensor | None = None  # a row for each of the ranker's nodes


def load(folder: Path, device: torch.device, exact: bool = False) -> Loaded:
    config = read_config(folder, ModelConfig)
    if device.type == "cpu" and not exact and (converted := _converted(folder, config)):
        network = hollow_network(config, safetensors.torch.load_file(converted / OWN_WEIGHTS))
        followers = {tuple(run): follower for *run, follower in json.loads((converted / FOLLOWERS).read_bytes())}
        nodes = safetensors.torch.load_file(converted / NODE_VECTORS)["vectors"]
        return Loaded(OnnxRuntime(network, converted), followers, nodes)
    dtype = torch.float32 if exact else half_precision(device)
    return Loaded(TorchRuntime(load_network(folder, device), dtype), learn_followers(config.backbone.tokenizer()))


def _file_sizes(folder: Path) -> dict[str, int]:
    return {
        path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.is_file() and path.name != SIZES
    }


def _fingerprint(folder: Path, config: ModelConfig) -> str:
    """Of all that a conversion depends on, our code included."""
    package, backbone = Path(__file__).parent.parent, Path(config.backbone.folder())
    code = [path for pattern in _CONVERTING_CODE for path in sorted(package.glob(pattern))]
    files = [folder / CONFIG, folder / WEIGHTS, shipped("checkpoints", "ranker", CONFIG), *code]
    changed = [path.stat().st_mtime for path in sorted(backbone.glob("*.*"))]
    facts = [machine(), *map(version, ("onnxruntime", "torch", "transformers")), changed]
    return sha256(b"".join(map(Path.read_bytes, files)) + repr(facts).encode()).hexdigest()[:24]


def _converted(folder: Path, config: ModelConfig) -> Path | None:
    read_weights(folder)  # a broken checkpoint is named as such
    name = _fingerprint(folder, config)
    try:
        home = cached_assets_path("emstremo")
        if not _is_whole(home / name):
            with FileLock(home / ".lock"):
                if not _is_whole(home / name):  # another process may have been first
                    _convert(folder, home / name)
        with suppress(OSError):  # a read-only cache still serves
            (home / name).touch()
        return home / name
    except OSError as error:
        print(f"Replies will be slower: the model could not be converted. {error}", file=sys.stderr)
        return None


def _is_whole(converted: Path) -> bool:
    """The list of sizes is written last."""
    return (converted / SIZES).exists() and (converted / SIZES).read_text() == json.dumps(_file_sizes(converted))


def _make_room(home: Path) -> None:
    kept = 0
    for other in sorted(filter(Path.is_dir, home.iterdir()), key=lambda path: -path.stat().st_mtime):
        kept += sum(_file_sizes(other).values())
        if kept > KEPT_BYTES or not _is_whole(other):
            shutil.rmtree(other, ignore_errors=True)


def _convert(folder: Path, converted: Path) -> None:
    print("Converting the model for this CPU. It takes a minute or two, once.", file=sys.stderr)
    _make_room(converted.parent)
    # In a process of its own, so that the memory it takes is given back.
    command = [sys.executable, "-m", "emstremo.chat.convert", str(folder.resolve()), str(converted)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        shutil.rmtree(converted, ignore_errors=True)
        raise OSError(done.stderr.strip().rpartition("\n")[2] or f"It ended with status {done.returncode}.")
    (converted / SIZES).write_text(json.dumps(_file_sizes(converted)))
