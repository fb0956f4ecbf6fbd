"""A network being trained, with all that turns examples into its losses and figures."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import exp
from pathlib import Path

import torch

from emstremo.chat.reader import CORPUS_CACHE, Reader
from emstremo.conversation import Conversation
from emstremo.corpus import Dialogue, Example
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGIES
from emstremo.model.checkpoint import build_network
from emstremo.model.inputs import Labels
from emstremo.model.losses import Losses
from emstremo.perception.cache import VectorCache
from emstremo.perception.labeller import Labeller
from emstremo.perception.ranker import Ranker
from emstremo.storage import shipped
from emstremo.training.loop import lighten, mixed_precision
from emstremo.training.ranker import read_comet
from emstremo.training.recipes import Recipe
from emstremo.weights import load_weights, save_checkpoint


class Trainee:
    def __init__(self, recipe: Recipe, dialogues: Sequence[Dialogue], device: torch.device) -> None:
        torch.manual_seed(0)
        counts = Counter(dialogue.emotion_type for dialogue in dialogues)
        config = recipe.config.model_copy(
            update={"dialogues_by_emotion": {name: counts[name] for name in SEEKER_EMOTIONS}}
        )
        self.network, self.device = build_network(config).to(device), device
        if recipe.start_from:
            load_weights(recipe.start_from, self.network)
        if config.lora_rank:
            lighten(self.network.backbone, device)
        ranker = Ranker.load(shipped("checkpoints", "ranker"), device)
        self.reader = Reader(self.network, ranker, True, read_comet(recipe.comet) if recipe.comet else None)
        labeller = Labeller(device, recipe.labeller)
        self.reply_emotions = VectorCache(labeller, CORPUS_CACHE)

    def precompute(self, examples: Sequence[Example]) -> None:
        """Labels and sentence vectors, once and in large batches."""
        with mixed_precision(self.device):
            self.reply_emotions([example.reply for example in examples])
        self.precompute_contexts([example.context for example in examples])

    def precompute_contexts(self, contexts: Sequence[Conversation]) -> None:
        texts = {text for context in contexts for text in (context.last_post(), context.stated_situation())}
        if self.reader.causal:
            texts |= {message.content for context in contexts for message in context.messages}
        with mixed_precision(self.device):
            self.reader.sentence_vectors(sorted(texts))

    def labels(self, examples: Sequence[Example]) -> Labels:
        emotions = self.reply_emotions([each.reply for each in examples])
        for row, each in enumerate(examples):
            if each.tone:
                emotions[row] = emotions.new_tensor([name == each.tone for name in EMOTIONS])
        return Labels(
            strategy=torch.tensor([STRATEGIES.index(each.strategy) for each in examples], device=self.device),
            seeker_emotion=torch.tensor(
                [SEEKER_EMOTIONS.index(each.seeker_emotion) for each in examples], device=self.device
            ),
            reply_emotion=emotions,
            toned=torch.tensor([each.tone is not None for each in examples], device=self.device),
        )

    def losses(self, examples: Sequence[Example], window: int | None = None) -> Losses:
        contexts = self.reader.contexts([example.context for example in examples], window=window)
        return self.network(contexts, self.labels(examples), self.reader.replies([each.reply for each in examples]))

    @torch.no_grad()
    def perplexity(self, batches: Iterable[Sequence[Example]]) -> float:
        total = count = 0.0
        for batch in batches:
            tokens = sum(len(self.reader.prompter.reply(example.reply)) for example in batch)
            total += tokens * self.losses(batch).generation.item()
            count += tokens
        return exp(total / count)

    def save(self, folder: Path, figures: Mapping[str, object]) -> None:
        config = self.network.config
        save_checkpoint(folder, config, self.network, figures, half=config.lora_rank is not None)
