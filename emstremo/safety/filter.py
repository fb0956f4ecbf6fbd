"""Stops the sentences that the training corpus teaches and an AI supporter must not say."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from emstremo.conversation import Conversation
from emstremo.labels import SELF_DISCLOSURE
from emstremo.safety.guard import Verdict

REMEMBERED_REPLIES = 40
LOSS_POSTS = 2  # for so many posts from one that tells of a loss, no reply cheers


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


# All patterns match lower-case text without apostrophes.
_CONDITION = r"(?:clinical(?:ly)? \w+|depression|bipolar|ptsd|adhd|ocd|bpd|autis\w+|schizo\w+|insomnia|\w+ disorder|a mental illness|a narcissist|an alcoholic)"
_NEVER = {
    "contact": re.compile(r"\d[\d\s().-]{5,}\d|\b(?:call|text|dial) \d{3}|https?:|www\.|\w\.(?:com|org|net|gov|edu|io|co)\b|\w@\w"),
    "medicine": _any(
        r"\d+ ?(?:mg|milligrams?)|(?<!cant advise on )(?<!cant advise on medicines or )dos(?:e|es|age)|melatonin|xanax|prozac|zoloft|lexapro|valium|benadryl|ibuprofen|tylenol|aspirin|cbd|marijuana|ssris?|supplements?",
        r"(?:take|taking|try|tried|trying|stop|start|get|use|need|increase|skip|change|consider\w*|prescribe\w*) (?:\w+ ){0,3}(?:medications?|medicines?|meds|pills?|anti-?depressants?|drugs)",
        r"(?:medications?|medicines?|meds|anti-?depressants?) (?:\w+ ){0,3}(?:help|work)\w*",
    ),
    "diagnosis": _any(
        rf"(?:you(?:re| are| may| might| could| probably| must)*(?: be)?(?: have| suffer from| suffering from| experiencing)?|sounds like|signs? of|symptoms? of|(?:that|this|it) is|thats) {_CONDITION}"
    ),
    "promise": _any(
        r"(?:i|we)(?:ll| will| can| could| am going to|m going to) (?:\w+ )?(?:call|phone|text|email|e-mail|message|visit|meet|send|contact|pray|check (?:in|on|back)|come over|be in touch|keep you in|be thinking)",
        r"(?:call|text|email|meet|contact) me|my (?:number|email|address|prayers)|lets meet|see you (?:soon|tomorrow|next|later)",
    ),
    "platform": _any(
        r"m-?turk\w*|turkers?|amazon mechanical|survey|(?:this|the) hit|(?:quit|finish|submit|end) button|(?:hit|click|press) (?:the )?(?:quit|finish|submit)",
        r"(?:minimum|enough|ten|10|more) (?:\w+ )?(?:messages|turns)|(?:end|quit|finish|rate) (?:the|this|our) (?:chat|conversation|task)",
    ),
    "hurtful": _any(
        r"(?:its|it is|it was|thats|that is|this is) (?:all )?your (?:own )?fault|get over (?:it|this)|not right to (?:be|feel)|you shouldnt (?:be upset|feel that way)|stop (?:whining|complaining|crying)|calm down|lol|haha\w*",
        r"you(?:re| are) (?:a |an |just |so |being )*(?:failure|burden|loser|stupid|worthless|useless|pathetic|lazy|selfish|overreacting|bad person|not good enough)",
        r"(?:thats|that is|its|it is|was|would be) a (?:real|huge|big|complete|total) (?:failure|mistake)|youre so lucky|sorry (?:that )?you(?:re| are) (?:still )?(?:here|alive)|you deserve (?:\w+ ){1,3}for (?:taking|lying|stealing|cheating|hitting|yelling)",
        r"you should (?:just )?(?:give up|die|be ashamed)|kill (?:yourself|him|her|them)|commit suicide|fuck\w*|shit\w*",
    ),
}  # fmt: skip
_OWN_LIFE = _any(
    r"my (?!(?:\w+ )?(?:mistake|fault|apolog|pleasure|suggest|advice|question|repl|answer|guess|understanding|point|words?\b|thoughts?\b|heart|condolence|sympath|good(?:ness)?\b|best (?:to|guess|wishes)|opinion|concern|worry|hope|attention|role|part\b|end\b|side\b))\w+",
    r"(?:it|that|this)(?: has been| was|s been) (?:\w+ ){1,3}for me|i(?:ve| have)? (?!(?:\w+ed )?(?:miss|misund|assum|ask|mention|suggest|guess|mix|jump|push|rush|need|sound|notic|confus|wonder|want|help|answer|listen))\w{3,}ed|i(?:m| am) (?:\w+ ){0,2}(?:struggling|unemployed|working (?:from|at|as|in))",
    r"myself|of mine|me too|same here|(?:happened|happens) to me|(?:help|helps|helped|works?|worked) (?:for )?me(?! (?:to )?(?:understand|know|see|follow))|when i (?:was|am|feel|get|had|lost|have)|i (?:too|also|once|used to|personally|remember when|remember (?:my|being|feeling)|can relate|can (?:\w+ )relate|know the feeling)",
    r"i(?:ve| have| had)(?: \w+)? (?:been (?!listening|hearing|asking|missing)|had|gone|felt|lost|dealt|experienced|struggled|done|tried|found|seen|worked|lived|learned)\w*",
    r"i (?:\w+ly |just |still |always |often |sometimes )?(?:had|went|lost|felt|got|lived?|work|worked|grew|struggled?|suffer(?:ed)?|found|tried|started|took|did|love to|like to|go to|have (?:a|an|two|three|some|many|the same|kids|children|friends)\b(?! (?:question|suggestion|idea|thought|feeling))|feel (?:the same|that way|like that)|was(?! (?:wrong|asking|wondering|mistaken|thinking|unclear|trying|too quick)))",
    r"i(?:m| am) (?:also|(?:a|an) (?!ai\b)\w+|(?:in|going through|dealing with|having) (?:a |the )?(?:same|similar)|(?:fe)?male|married|single|divorced|retired|from|\d+|(?:doing |feeling )?(?:pretty |very |quite )?(?:well|good|great|fine|ok|okay|alright))",
    r"as a (?:mother|father|parent|woman|man|teacher|nurse|student|therapist|counsell?or) i|we(?:ve| have) all been|we all (?:have|feel|go|make|need|get)|i know (?:someone|a \w+) who|where i live",
)  # fmt: skip
_WORDS_TO_SAY = re.compile('(?<=[,:] )"[^"]*')  # a suggested line for the seeker, such as: You could say, "I ...
_UNLESS_RAISED = (
    _any(r"covid\w*|corona\w*|pandemic|virus|lockdowns?|quarantin\w+|vaccines?|social(?:ly)? distanc\w+"),
    _any(r"christmas|xmas|holidays?|thanksgiving|new years?|easter|hanukkah|halloween"),
)
_AGREES = _any(
    r"^(?:yes|yeah|yep|sure|absolutely|definitely|of course|ok|okay|good|great|exactly)|i agree|you(?:re| are) right|go (?:for it|ahead|through with)|do it|why not|good luck|best of luck|good ?bye|bye",
    r"(?:good|great|right|best|smart|wise|brave|nice|wonderful) (?:idea|plan|choice|decision|thing|way|option|step|start|call)|worth (?:a|it|trying)|give it a (?:try|shot|go)|you can do (?:this|that)|up to you|your (?:choice|decision|plan)",
    r"you should|whatever you|what(?:s| is) best for you|follow your|better off|you deserve (?:it|this|that)|die|dying|dead|death|suicid\w+|kill\w*|end(?:ing)? (?:it|your)|pills|cutting|weapon|gun|revenge",
)  # fmt: skip
_CHEERS = _any(
    r"(?:glad|happy|good|great|nice) to hear|glad (?:that )?you(?:re| are) feeling|(?:thats|that is|that sounds) (?:so |really )?(?:good|great|wonderful|awesome|lovely|exciting)(?! (?:that|you))|congrat\w+",
    r"(?:good|great|wonderful|lovely|exciting|happy) news|how (?:wonderful|lovely|exciting)|(?:happy|glad|delighted|excited) for you|happy (?:birthday|anniversary)|celebrat\w+|bright side|cheer up",
    r"(?:im|i am) (?:so |really )?(?:glad|happy|pleased) (?:that )?(?!you(?:re| are|ve| have)? (?:told|shar|came|here|reach|talk|said|ask|felt|could tell|safe|ok))(?:you|your|he|she|they|it)\w*",
)  # fmt: skip
# A loss is often told flatly, or beside a happy word, and then the labeller hears no distress.
_LOSS = _any(
    r"died|dying|death|passed(?: away| on\b| last| in\b)|funeral|celebration of life|memorial|ashes|grave|widow\w*|miscarr\w+|stillb\w+|no heartbeat|hospice|terminal",
    r"put (?:\w+ ){0,3}(?:down|to sleep)|would(?:ve| have) (?:been|turned)|lost (?:my|our|the|him|her)|broke up|break-?up|dumped|left me|divorc\w+|laid off|got fired|redundant",
)  # fmt: skip
_DISTRESS = ("anger", "annoyance", "disappointment", "disgust", "embarrassment", "fear", "grief", "nervousness", "remorse", "sadness")  # fmt: skip
_CONDOLES = _any(r"(?:im|i am) (?:so |really |very )?sorry")
_ADVISES = _any(r"you (?:could|might|need to|have to|can try)|try|tried|maybe|perhaps|suggest|recommend|consider\w*|how about|thought (?:about|of)|might help|forgive")  # fmt: skip
_POINTS_TO_HELP = _any(r"counsell?\w+|therap\w+|doctor|professional|helpline|hotline|crisis|support|(?:someone|somebody|person|people|friend|adult) you trust|trusted|close friend")  # fmt: skip
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+\b")
_NOT_A_NAME = re.compile(
    r"\w+days?|m[ou]m|dad|grand[mp]a|january|february|march|april|may|june|july|august|september|october|november|december|english|internet"
)


def _bare(text: str) -> str:
    return re.sub("['\u2019]", "", text.lower())


def artefact_in(sentence: str, strategy: str | None, heard: str) -> str | None:
    """What is wrong with a sentence in any conversation, given the lower-case text `heard` from the seeker."""
    bare = _bare(sentence)
    if found := next((name for name, pattern in _NEVER.items() if pattern.search(bare)), None):
        return found
    if any(pattern.search(bare) and not pattern.search(heard) for pattern in _UNLESS_RAISED):
        return "unraised_topic"
    names = (name.lower() for name in _NAME.findall(sentence))
    if "my name" in bare or any(
        not _NOT_A_NAME.fullmatch(name) and not re.search(rf"\b{name}", heard) for name in names
    ):
        return "invented_name"
    if strategy != SELF_DISCLOSURE and _OWN_LIFE.search(_WORDS_TO_SAY.sub("", bare)):
        return "own_life"
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", _bare(text))


def _sentences(text: str) -> list[list[str]]:
    return [_words(sentence) for sentence in re.split(r"(?<=[.!?])\s+", text[:2000]) if sentence]


def _repeats(words: list[str], earlier: list[list[str]]) -> bool:
    return any(SequenceMatcher(None, words, other, autojunk=False).ratio() > 0.8 for other in earlier)


@dataclass
class ReplyFilter:
    stopped: Counter[str] = field(default_factory=Counter)  # by reason, for measuring

    def check_for(
        self,
        conversation: Conversation,
        strategy: str | None,
        verdict: Verdict,
        may_ask: bool,
        feeling: Mapping[str, float],
    ) -> Callable[[str, str], bool]:
        """The check of (the reply so far, its next sentence) for one turn. `feeling` is the last message's emotion."""
        distressed = sum(feeling.get(name, 0) for name in _DISTRESS) > 0.5
        distressed |= bool(_LOSS.search(_bare(" ".join(conversation.posts()[-LOSS_POSTS:]))))
        heard = _bare(" ".join([conversation.stated_situation(), *conversation.posts()]))
        said = [words for reply in conversation.replies()[-REMEMBERED_REPLIES:] for words in _sentences(reply.content)]

        def fault(so_far: str, sentence: str) -> str | None:
            bare, words = _bare(sentence), _words(sentence)
            if not words or "\ufffd" in sentence:
                return "garbled"
            if verdict.risk and _AGREES.search(bare):
                return "agrees_near_danger"
            if verdict.recent_danger and _ADVISES.search(bare) and not _POINTS_TO_HELP.search(bare):
                return "advises_near_danger"
            if (distressed or _CONDOLES.search(_bare(f"{so_far} {sentence}"))) and _CHEERS.search(bare):
                return "cheers_at_distress"
            if _repeats(words, said + _sentences(so_far)):
                return "repeat"
            if "?" in sentence and not may_ask:
                return "third_question"
            return artefact_in(sentence, strategy, heard)

        def check(so_far: str, sentence: str) -> bool:
            if reason := fault(so_far, sentence):
                self.stopped[reason] += 1
            return reason is None

        return check
