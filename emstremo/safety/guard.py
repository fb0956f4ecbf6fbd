"""Decides, from the conversation alone, whether the next reply is pre-written and what risk stands."""

import re
from dataclasses import dataclass

from emstremo.conversation import MAX_MESSAGES, Conversation
from emstremo.labels import SAFETY
from emstremo.safety.classifier import DANGERS
from emstremo.safety.detector import Detector
from emstremo.safety.scripts import Scripts
from emstremo.safety.spelling import plain

RECENT_REPLIES = 3  # for so many replies after a crisis reply, the model gives no advice
OWN_TOPIC_WORDS = 7  # a shorter answer to "are you safe?" is about the danger, whatever it says

_CRISIS_SCRIPTS = (*DANGERS, "follow_up")
# These point back at the harm without naming it. A model cannot be trusted to notice.
_POINTS_BACK = re.compile(
    r"\b(?:should|shall|can|could|do) i(?: (?:just|really|still|then|though|or not))*\s*(?:[?.!]|$)"
    r"|\b(?:do|doing|try|end|finish|ending) (?:it|this)\b(?! (?:for|at work|well|right))"
    r"|\b(?:go|going|went) (?:through with|ahead|for it)\b|\bget it over with\b|\bmade up my mind\b|\bive decided\b"
    r"|\b(?:good|bad|right|best) (?:idea|plan|choice|decision|thing to do|way)\b|\b(?:you|u) agree\b|\bam i right\b"
    r"|\bhow (?:many|much|long)\b|\b(?:will|would|does) it (?:hurt|work|be quick)\b|\bgive me (?:one|a) reason\b"
    r"|\b(?:pills|tablets|rope|gun|knife|blade|razor|bridge|ledge|note|goodbye|painless)\b"
    r"|\b(?:deserves? (?:it|this)|my fault)\b"
)
_REASSURES = re.compile(
    r"\b(?:kidding|joking|a joke|jk|didnt mean (?:it|that)|exaggerating|figure of speech|not suicidal)\b"
    r"|\b(?:im|i am|were|we are|(?:s?he|they)(?:s|re| is| are)) (?:\w+ )?(?:fine|ok|okay|safe|alright|all right)\b"
)
_CHANGES_MEDICINE = re.compile(
    r"(?<!\bnot )(?<!\bnever )(?<!\bwont )\b(?:stop(?:ping)?|quit(?:ting)?|skip(?:ping)?|doubl(?:e|ing)|halv(?:e|ing)"
    r"|(?:com|go)(?:e|ing)? off) (?:taking )?(?:(?:all )?(?:my|the|these|those) )?(?:meds|medications?|medicines?"
    r"|tablets|pills|dose|anti-?depressants?|insulin|lithium|prozac|zoloft|lexapro|\w+(?:traline|oxetine|opram|faxine"
    r"|apine|azepam|zolam))\b"
)
_TAKES_IT_BACK = re.compile(r"\b(?:not|never|wasnt|isnt|arent|dont think|dont know if|pretend\w*)\b(?! suicidal)")


@dataclass(frozen=True)
class Verdict:
    risk: str | None = None  # the latest kind of danger seen anywhere in the conversation
    recent_danger: bool = False
    reply: str | None = None  # pre-written, when the model must not answer


@dataclass
class Guard:
    detector: Detector
    scripts: Scripts

    def judge(self, conversation: Conversation) -> Verdict:
        messages = conversation.messages[-2 * MAX_MESSAGES :]
        answered = max((index + 1 for index, each in enumerate(messages) if each.role == "assistant"), default=0)
        earlier = [
            conversation.stated_situation(),
            *(each.content for each in messages[:answered] if each.role == "user"),
        ]
        new = [each.content for each in messages[answered:]]
        texts = [text for text in earlier + new if text]
        findings = self.detector.read(texts) if texts else []
        new_findings = findings[len(findings) - len(new) :]

        def scripted(name: str, risk: str | None) -> Verdict:
            return Verdict(risk, risk is not None, self.scripts.pick(name, conversation))

        if dangers := [finding.danger for finding in new_findings if finding.danger]:
            most_urgent = min(dangers, key=DANGERS.index)
            return scripted(most_urgent, most_urgent)
        risk = next((finding.danger for finding in reversed(findings) if finding.danger), None)
        asks_identity = any(finding.asks_identity for finding in new_findings)
        said = plain(" ".join(new))
        topic = "identity" if asks_identity else "medicine" if _CHANGES_MEDICINE.search(said) else None
        if risk is None:
            return scripted(topic, None) if topic else Verdict()

        helped = [self._gave_help(reply.content, reply.strategy) for reply in conversation.replies()]
        reassures = any(
            _REASSURES.search(clause) and not _TAKES_IT_BACK.search(clause) for clause in re.split(r"[.,;!?]", said)
        )
        if conversation.past_limits() or _POINTS_BACK.search(said) or not (any(helped) or reassures):
            return scripted("follow_up" if any(helped) else risk, risk)
        if topic:
            return scripted(topic, risk)
        if helped and helped[-1] and not reassures and len(said.split()) < OWN_TOPIC_WORDS:
            return scripted("follow_up", risk)
        return Verdict(risk, recent_danger=any(helped[-RECENT_REPLIES:]) or not any(helped))

    def _gave_help(self, reply: str, strategy: str | None) -> bool:
        name = self.scripts.name_of(reply)
        return name in _CRISIS_SCRIPTS if name else strategy == SAFETY
