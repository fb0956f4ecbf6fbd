"""The one training loop: shows progress, keeps the best validated weights, and resumes after a kill."""

import hashlib
import io
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Generic, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup

from emstremo.errors import EmstremoError
from emstremo.storage import write_files
from emstremo.weights import has_fast_bfloat16, trained_weights

Item = TypeVar("Item")
Curve = list[tuple[float, float]]  # each validation so far: the share of the run done, and the score
STATE = "resume.pt"
SAVE_EVERY_SECONDS = 60


@dataclass
class Job(Generic[Item]):
    model: nn.Module
    batches: Sequence[Item]  # every step of the run, in order, the same on every start
    loss: Callable[[Item], Tensor]
    validate: Callable[[], float]  # lower is better
    learning_rate: float
    rate_by_name: Mapping[str, float] = field(default_factory=dict)  # for weights whose name holds the key
    validations: int = 4
    warmup_steps: int = 30
    keep_best: Callable[[Curve], None] = lambda curve: None  # called when the last score is the best
    settings: str = ""  # whatever else must be unchanged for a run to resume


class _Step(nn.Module):
    """Distributed training syncs gradients only for what runs inside one forward()."""

    def __init__(self, job: Job[Any]) -> None:
        super().__init__()
        self.model, self.loss = job.model, job.loss

    def forward(self, index: int, batches: Sequence[Any]) -> Tensor:
        return self.loss(batches[index])


def length_batches(items: Sequence[Item], length: Callable[[Item], Any], size: int, seed: int) -> list[list[Item]]:
    """One epoch in shuffled batches whose members are about equally long."""
    shuffler = random.Random(seed)
    shuffled = shuffler.sample(list(items), len(items))
    batches = []
    for start in range(0, len(shuffled), 50 * size):
        pool = sorted(shuffled[start : start + 50 * size], key=length)
        batches += [pool[first : first + size] for first in range(0, len(pool), size)]
    shuffler.shuffle(batches)
    return batches


def fit(job: Job[Item], run_folder: Path, device: torch.device, more_to_save: bool = False) -> None:
    """Trains `job.model` and leaves it holding the weights that validated best.

    With `more_to_save`, the run stays resumable until `forget_run`.
    """
    accelerator = Accelerator(
        cpu=device.type == "cpu", kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)]
    )
    report = accelerator.on_main_process(partial(tqdm.write, file=sys.stderr))
    steps = max(1, len(job.batches) // accelerator.num_processes)
    optimizer = _optimizer(job)
    schedule = get_linear_schedule_with_warmup(optimizer, min(job.warmup_steps, steps // 10), steps)
    fingerprint = hashlib.sha256(f"{steps} {job.learning_rate} {job.settings}".encode()).hexdigest()
    state: dict[str, Any] = {"fingerprint": fingerprint, "step": 0, "best_score": float("inf"), "best": None}
    if (run_folder / STATE).exists():
        state = torch.load(run_folder / STATE, map_location="cpu", weights_only=True)
        if state["fingerprint"] != fingerprint:
            raise EmstremoError(f"{run_folder} holds an unfinished run with other settings: choose another --out.")
        job.model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])
        report(f"Resuming at step {state['step']} of {steps}.")

    step_module = accelerator.prepare_model(_Step(job), device_placement=False)
    validate_at = {round(steps * part / job.validations) for part in range(1, job.validations + 1)}
    saved_at, recent_loss = monotonic(), None
    progress = tqdm(total=steps, initial=state["step"], mininterval=2, disable=not accelerator.is_main_process)
    for step in range(state["step"], steps):
        index = (step * accelerator.num_processes + accelerator.process_index) % len(job.batches)
        torch.manual_seed(index)  # a resumed run draws the same dropout as an unbroken one
        job.model.train()
        with mixed_precision(device):
            loss = step_module(index, job.batches)
        accelerator.backward(loss)
        nn.utils.clip_grad_norm_([weight for group in optimizer.param_groups for weight in group["params"]], 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        recent_loss = loss.item() if recent_loss is None else 0.95 * recent_loss + 0.05 * loss.item()
        progress.set_postfix(loss=f"{recent_loss:.3f}", refresh=False)
        progress.update()

        state["step"] = step + 1
        if state["step"] in validate_at:
            job.model.eval()
            with torch.no_grad(), mixed_precision(device):
                score = job.validate()
            report(f"step {state['step']}: validation {score:.4f}")
            state["curve"] = [*state.get("curve", []), (state["step"] / steps, score)]
            if score < state["best_score"]:
                state.update(best_score=score, best=trained_weights(job.model))
                if accelerator.is_main_process:
                    job.keep_best(state["curve"])
        if accelerator.is_main_process and (
            state["step"] in validate_at or monotonic() - saved_at > SAVE_EVERY_SECONDS
        ):
            state.update(
                weights=trained_weights(job.model), optimizer=optimizer.state_dict(), schedule=schedule.state_dict()
            )
            torch.save(state, buffer := io.BytesIO())
            write_files(run_folder, {STATE: buffer.getvalue()})
            saved_at = monotonic()
    progress.close()
    if state["best"] is None:
        raise EmstremoError("Training diverged: no validation score was finite. Try a lower learning rate.")
    job.model.load_state_dict(state["best"], strict=False)
    job.model.eval()
    accelerator.wait_for_everyone()
    if not more_to_save:
        forget_run(run_folder)


def forget_run(run_folder: Path) -> None:
    (run_folder / STATE).unlink(missing_ok=True)
    with suppress(OSError):  # unless it holds a checkpoint
        run_folder.rmdir()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def lighten(backbone: nn.Module, device: torch.device) -> None:
    """Speed for a frozen backbone under LoRA: no dropout, and no cast to bfloat16 at every step."""
    for module in backbone.modules():
        for name in ("p", "dropout", "activation_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
        if has_fast_bfloat16(device):
            module.cast_input_dtype_enabled = False  # type: ignore[assignment]  # PEFT would cast inputs back up
            if isinstance(module, nn.Linear) and not module.weight.requires_grad:
                module.to(torch.bfloat16)


def _optimizer(job: Job[Any]) -> torch.optim.Optimizer:
    by_rate: dict[float, list[nn.Parameter]] = {}
    for name, weight in job.model.named_parameters():
        if weight.requires_grad:
            rate = next((rate for part, rate in job.rate_by_name.items() if part in name), job.learning_rate)
            by_rate.setdefault(rate, []).append(weight)
    groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
    return torch.optim.AdamW(groups, weight_decay=0.0, fused=True)
