"""Pretrained models, the LoRA adapters that we put on them, and our trained weights on disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from time import sleep
from typing import Any

import safetensors.torch
import torch
import transformers
from huggingface_hub import snapshot_download
from peft import LoraConfig, get_peft_model
from pydantic import BaseModel
from safetensors import SafetensorError
from torch import Tensor, nn

from emstremo.errors import EmstremoError
from emstremo.storage import CONFIG, FIGURES, WEIGHTS, CheckpointConfig, as_json, write_files

transformers.logging.set_verbosity_error()
# Hides the "Loading weights" bars; disable_progress_bar() would hide the download's too.
transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))

_GPU = RLock()


class Pretrained(BaseModel):
    """A Hugging Face model by name, or a local folder."""

    name: str
    revision: str | None = None

    def folder(self) -> str:
        """Where its files are; the network is used only when some are missing."""
        if Path(self.name).is_dir():
            return self.name
        folder = self._downloaded("model*.safetensors")
        # Some older models were never published as safetensors.
        return folder if any(Path(folder).glob("*.safetensors")) else self._downloaded("pytorch_model*.bin")

    def _downloaded(self, weights: str) -> str:
        wanted: dict[str, Any] = {
            "revision": self.revision,
            "allow_patterns": ["*.json", "*.txt", weights],
            "ignore_patterns": ["*/*"],
        }
        try:
            return snapshot_download(self.name, local_files_only=True, **wanted)
        except OSError:
            pass
        try:
            return snapshot_download(self.name, **wanted)
        except Exception as error:  # the hub passes on its HTTP client's many errors
            raise EmstremoError(
                f"Could not download {self.name} from Hugging Face ({type(error).__name__}): "
                "connect to the internet, check that the disk has room, and start again."
            ) from error

    def load(self, loader: Any) -> Any:
        return loader.from_pretrained(self.folder(), dtype=torch.float32)

    def tokenizer(self) -> Any:
        # split_special_tokens: a typed "</s>" stays text.
        return transformers.AutoTokenizer.from_pretrained(self.folder(), split_special_tokens=True)


def pick_device(name: str | None = None) -> torch.device:
    """The device named, or else CUDA, then Apple's MPS, then the CPU."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise EmstremoError(f"The device {name!r} is not available here. Try cpu, cuda or mps.") from error


@contextmanager
def one_at_a_time(device: torch.device) -> Iterator[None]:
    """One thread at a time uses a GPU: MPS has a single command buffer, and CUDA captures one graph at a time."""
    if device.type == "cpu":
        yield
        return
    with _GPU:
        yield
    sleep(1e-4)  # or a busy thread would take the lock again before one that waits


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def half_precision(device: torch.device) -> torch.dtype:
    """What a backbone is served in: 16 bits on a GPU only."""
    if device.type == "cpu":
        return torch.float32
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float16


def add_lora(backbone: Any, rank: int) -> Callable[[], object]:
    """Freezes the backbone, adds adapters in place, and returns the call that merges them in."""
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return get_peft_model(backbone, config).merge_and_unload


def trained_weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach().cpu().clone() for name, weight in module.named_parameters() if weight.requires_grad}


def save_checkpoint(
    folder: Path, config: CheckpointConfig, module: nn.Module, figures: Mapping[str, Any], half: bool = True
) -> None:
    weights = {name: weight.half() if half else weight for name, weight in trained_weights(module).items()}
    # The config goes last: a folder without one is not a checkpoint.
    files = {WEIGHTS: safetensors.torch.save(weights), FIGURES: as_json(figures), CONFIG: as_json(config.model_dump())}
    write_files(folder, files)


def read_weights(folder: Path, name: str = WEIGHTS) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(folder / name)
    except (OSError, SafetensorError) as error:
        raise EmstremoError(f"{folder / name} is missing or incomplete: restore it or train again.") from error


def load_weights(folder: Path, module: nn.Module) -> None:
    weights = read_weights(folder)
    expected = {name: weight.shape for name, weight in module.named_parameters() if weight.requires_grad}
    if {name: weight.shape for name, weight in weights.items()} != expected:
        raise EmstremoError(f"{folder / WEIGHTS} does not fit the {CONFIG} beside it.")
    module.load_state_dict(weights, strict=False)
