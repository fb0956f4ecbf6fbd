"""Trains EE-CVAE: its small networks first, then the generator on EmpatheticDialogues, ESConv and our replies."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, exp
from pathlib import Path

import torch
from torch import Tensor, nn

from emstremo.corpus import Dialogue
from emstremo.division import corpus_in, read_esconv
from emstremo.labels import AIMS, ELICITED
from emstremo.model.elicit import ElicitNetwork, Latents
from emstremo.safety.filter import artefact_in
from emstremo.training.elicit_data import Aimed, Answered, answered_in, labelled, read_aimed, read_empathetic
from emstremo.training.loop import Job, fit, forget_run, length_batches, mixed_precision
from emstremo.training.recipes import Recipe
from emstremo.training.trainee import Trainee

# Replies in one epoch, from each public corpus; an epoch has all of ours.
PRETRAINING, FINE_TUNING = 300, 120
SMALL_NETWORKS_SEE = 12  # times as many: they need no pass of the backbone
SMALL_EPOCHS, SMALL_BATCH, SMALL_RATE = 5, 64, 2e-3
LONGEST_REPLY = 200  # characters
KEPT_SHARE = 0.65  # of what the adapters learned: at full strength the backbone misreads far more often
SOFT_TOKENS, SOFT_REPLIES = 14, 2


def _drawn(examples: Sequence[Answered], count: int) -> list[Answered]:
    """Replies that an AI supporter may say, at random."""
    found: list[Answered] = []
    for each in random.Random(0).sample(examples, len(examples)):
        heard = " ".join(each.context.posts()).lower()
        if len(found) < count and len(each.reply) <= LONGEST_REPLY and not artefact_in(each.reply, None, heard):
            found.append(each)
    return found


@dataclass
class _Lessons:
    trainee: Trainee
    network: ElicitNetwork

    def emotions(self, batch: Sequence[Aimed]) -> Tensor:
        return torch.tensor([ELICITED.index(each.emotion) for each in batch], device=self.trainee.device)

    def latents(self, batch: Sequence[Aimed]) -> Latents:
        c = self.trainee.reader.summaries([each.context for each in batch])
        return self.network.latents(
            c, self.emotions(batch), self.trainee.reader.replies([each.reply for each in batch])
        )

    def reconstruction(self, batch: Sequence[Aimed], z: Tensor) -> Tensor:
        reader = self.trainee.reader
        contexts, replies = (
            reader.contexts([each.context for each in batch]),
            reader.replies([each.reply for each in batch]),
        )
        return self.network.reconstruction(contexts, z, self.emotions(batch), replies)

    def attributes(self, batch: Sequence[Aimed]) -> Tensor:
        """One of the batch's contexts, answered for some of the batch's emotions."""
        reader, e = self.trainee.reader, self.emotions(batch)[torch.randperm(len(batch))[:SOFT_REPLIES]]
        contexts = reader.contexts(
            [min((each.context for each in batch), key=lambda each: len(each.messages))] * len(e)
        )
        return self.network.attribute_losses(contexts, e, SOFT_TOKENS, reader.prompter.tokenizer.eos_token_id).total()

    def perplexity(self, batches: Sequence[Sequence[Aimed]]) -> float:
        """With z from the prior, as in use."""
        losses = [
            self.reconstruction(
                batch, self.network.prior(self.trainee.reader.summaries([each.context for each in batch])).mean
            )
            for batch in batches
        ]
        return exp(torch.stack(losses).mean().item())


def _public_replies(
    recipe: Recipe, data: Path, esconv: Sequence[Dialogue], trainee: Trainee
) -> list[tuple[list[Aimed], int]]:
    """For each stage, its replies and how many of them the generator sees. An ablation keeps their total."""
    fine_tuning = [each for dialogue in esconv for each in answered_in(dialogue)]
    sources = [(fine_tuning, PRETRAINING + FINE_TUNING)]
    if recipe.pretraining:
        empathetic = read_empathetic(corpus_in(data, "empatheticdialogues"))[: recipe.dialogues]
        sources = [(empathetic, PRETRAINING), (fine_tuning, FINE_TUNING)]
    stages = []
    for examples, count in sources:
        pool = labelled(_drawn(examples, ceil(count * recipe.epochs * SMALL_NETWORKS_SEE)), trainee.reply_emotions)
        pool = [each for each in pool if recipe.other_emotions or each.emotion in AIMS]
        stages.append((pool, ceil(count * recipe.epochs)))
    return stages


def _in_batches(examples: Sequence[Aimed], size: int) -> list[Sequence[Aimed]]:
    return [examples[first : first + size] for first in range(0, len(examples), size)]


def _train_small_networks(lessons: _Lessons, examples: Sequence[Aimed], held_out: Sequence[Aimed], out: Path) -> None:
    network, epochs = lessons.network, range(SMALL_EPOCHS)
    batches = [each for seed in epochs for each in length_batches(examples, lambda _: 0, SMALL_BATCH, seed)]
    job = Job(
        nn.ModuleList([network.prior, network.recognition, network.discriminator, network.bag_of_words]),
        range(len(batches)),
        lambda step: lessons.latents(batches[step]).total(step / len(batches)),  # the KL is annealed
        lambda: lessons.latents(held_out).total(1).item(),
        SMALL_RATE,
        validations=1,
    )
    fit(job, out / "small", lessons.trainee.device)


@torch.no_grad()
def _scale_adapters(network: ElicitNetwork, share: float) -> None:
    for name, weight in network.named_parameters():
        if "lora_B" in name or "fuse" in name:
            weight.mul_(share)


def train_elicit(recipe: Recipe, data: Path, out: Path, device: torch.device) -> None:
    esconv = read_esconv(data, "train")[: recipe.dialogues]
    trainee = Trainee(recipe, esconv, device)
    assert isinstance(trainee.network, ElicitNetwork)
    lessons, public = _Lessons(trainee, trainee.network), _public_replies(recipe, data, esconv, trainee)
    ours = read_aimed("train")[: recipe.dialogues]
    order = [each for seed in range(ceil(recipe.epochs)) for each in random.Random(seed).sample(ours, len(ours))]
    written = [each for replies in order[: ceil(recipe.epochs * len(ours))] for each in replies]
    held_out = [each for replies in read_aimed("valid")[: recipe.dialogues] for each in replies]
    everything = [each for pool, _ in public for each in pool] + written
    trainee.precompute_contexts([each.context for each in everything + held_out])
    if recipe.start_from:
        _scale_adapters(lessons.network, 1 / KEPT_SHARE)
    else:
        _train_small_networks(lessons, everything, held_out, out)

    # Ours come last, so that theirs is the style that stays; their replies share histories, so a batch takes more.
    batches = [batch for pool, count in public for batch in _in_batches(pool[:count], recipe.batch_size)]
    batches += _in_batches(written, 2 * recipe.batch_size)

    def loss(step: int) -> Tensor:
        latents = lessons.latents(batch := batches[step])
        total = lessons.reconstruction(batch, latents.z) + latents.total(1)
        # Soft text is written a token a pass, so on a CPU only some steps can afford it.
        return total + lessons.attributes(batch) if (step + 1) % recipe.attributes_every == 0 else total

    job = Job(
        trainee.network,
        range(len(batches)),
        loss,
        lambda: lessons.perplexity(_in_batches(held_out, 6 * recipe.batch_size)),
        recipe.learning_rate,
        recipe.rates(),
        validations=1,
        settings=repr(recipe),
    )
    fit(job, out, device, more_to_save=True)
    _scale_adapters(lessons.network, KEPT_SHARE)
    with torch.no_grad(), mixed_precision(device):
        trainee.save(out, {"selection_perplexity": round(job.validate(), 3)})
    forget_run(out)
