"""The fixed vocabularies: strategies, emotions and commonsense relations."""

from typing import Literal

from emstremo.errors import EmstremoError

Role = Literal["user", "assistant"]
ROLES: tuple[Role, ...] = ("user", "assistant")

STRATEGY_MEANINGS = {
    "Question": "Ask, to help you say more.",
    "Restatement or Paraphrasing": "Say your words back, to check that it understood.",
    "Reflection of feelings": "Name the feeling behind your words.",
    "Self-disclosure": "Share a similar experience (made up: an AI has none).",
    "Affirmation and Reassurance": "Point to your strengths and offer hope.",
    "Providing Suggestions": "Offer something that you could try.",
    "Information": "Give a useful fact or a kind of resource.",
    "Others": "Greet, thank, or just keep you company.",
}
STRATEGIES = tuple(STRATEGY_MEANINGS)
SELF_DISCLOSURE = "Self-disclosure"
SAFETY = "Safety"  # marks the guard's pre-written replies; the model never picks it

# Commonest first, by ESConv's training split.
SEEKER_EMOTIONS = (
    "anxiety", "depression", "sadness", "anger", "fear", "disgust",
    "shame", "nervousness", "guilt", "jealousy", "pain",
)  # fmt: skip

# GoEmotions' labels, in the order of its label ids.
EMOTIONS = (
    "admiration", "amusement", "anger", "annoyance", "approval", "caring", "confusion",
    "curiosity", "desire", "disappointment", "disapproval", "disgust", "embarrassment",
    "excitement", "fear", "gratitude", "grief", "joy", "love", "nervousness", "optimism",
    "pride", "realization", "relief", "remorse", "sadness", "surprise", "neutral",
)  # fmt: skip

# EE-CVAE's nine labels, each with those of GoEmotions that count as it.
ELICITED_FROM = {
    "neutral": ("neutral",),
    "joy": ("joy", "amusement", "excitement", "love", "pride", "relief"),
    "anger": ("anger", "annoyance", "disapproval"),
    "disgust": ("disgust",),
    "sadness": ("sadness", "disappointment", "embarrassment", "grief", "remorse"),
    "surprise": ("surprise", "confusion", "realization"),
    "fear": ("fear", "nervousness"),
    "anticipation": ("optimism", "curiosity", "desire"),
    "trust": ("admiration", "approval", "caring", "gratitude"),
}
ELICITED = tuple(ELICITED_FROM)
AIM_MEANINGS = {
    "joy": "A moment of warmth.",
    "trust": "Feeling safe and believed.",
    "anticipation": "Something to look toward.",
}
AIMS = tuple(AIM_MEANINGS)
DEFAULT_AIM = "trust"  # it fits the most messages

RELATIONS = ("xAttr", "xEffect", "xIntent", "xNeed", "xReact", "xWant", "oEffect", "oReact", "oWant")


def _words(name: str) -> str:
    return " ".join(name.lower().replace("-", " ").replace("_", " ").split())


def resolve_strategy(name: str) -> str:
    """ESConv's spelling of a strategy given in any letter case or unambiguous short form."""
    wanted = _words(name)
    # A form may start at any word ("suggest"), and the paper writes "Questions" in the plural.
    matches = [
        strategy
        for strategy in STRATEGIES
        if wanted and (f" {wanted}" in f" {_words(strategy)}s" or wanted in _SHORT_FORMS.get(strategy, ()))
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise EmstremoError(f"The strategy {name!r} is ambiguous: it could be {' or '.join(map(repr, matches))}.")
    raise EmstremoError(f"Unknown strategy {name[:40]!r}. Choose one of: {', '.join(STRATEGIES)}.")


_SHORT_FORMS = {
    "Restatement or Paraphrasing": ("paraphrase",),
    "Self-disclosure": ("selfdisclosure", "disclose"),
    "Affirmation and Reassurance": ("reassure",),
}


def resolve_emotion(name: str, labels: tuple[str, ...]) -> str:
    if (emotion := name.strip().lower()) not in labels:
        raise EmstremoError(f"{name[:40]!r} is not one of {', '.join(labels)}")
    return emotion
