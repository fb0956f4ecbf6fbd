"""Everything that fixes a model's shape; stored as a checkpoint's config.json."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGIES
from emstremo.storage import CheckpointConfig
from emstremo.weights import Pretrained


class ModelConfig(CheckpointConfig):
    backbone: Pretrained
    architecture: Literal["seq2seq", "causal", "elicit"] = "seq2seq"
    lora_rank: PositiveInt | None = 32  # None trains all of the backbone's weights
    context_tokens: PositiveInt = 512
    knowledge_width: PositiveInt = 64
    situation_nodes: PositiveInt = 20
    post_nodes: PositiveInt = 30

    # Section 5.2's ablations: set one to False.
    emotion_to_response: bool = True
    strategy_to_response: bool = True
    strategy_to_emotion: bool = True

    strategies: tuple[str, ...] = STRATEGIES
    seeker_emotions: tuple[str, ...] = SEEKER_EMOTIONS
    system_emotions: tuple[str, ...] = EMOTIONS

    # For --raw, chosen on validation: the paper's decoding ends replies at about half of people's length.
    end_penalty: float = 0.0

    # Set by training.
    written_epochs: float = 0.0  # how much of the written corpus a causal model has seen
    esconv_epochs: float = 0.0  # how much of ESConv an encoder-decoder has seen
    dialogues_by_emotion: dict[str, int] = {}  # how much evidence each matrix row rests on
    prior_correction: tuple[float, ...] = (0.0,) * len(STRATEGIES)  # added to log p^g when --raw picks a strategy

    @property
    def elicits(self) -> bool:
        return self.architecture == "elicit"

    @model_validator(mode="after")
    def _same_labels(self) -> Self:
        if (self.strategies, self.seeker_emotions, self.system_emotions) != (STRATEGIES, SEEKER_EMOTIONS, EMOTIONS):
            raise ValueError("its labels are not Emstremo's 8 strategies, 11 seeker emotions and 28 system emotions")
        return self
