"""Phrases that are unmistakable, whatever the classifier thinks. They match `spelling.plain` text."""

import re

# "I would never kill myself" is left to the classifier.
_DENIED = re.compile(
    r"\b(?:not|never|dont|wouldnt|wont|no|arent|nor|no longer)\b(?: (?:ever|really|actually|even|want|going|to|feel|feeling|have|had|any|been|be))* $"
)
_DENIAL = re.compile(
    r"(?:^|(?<=[.,!?;] )|(?<=\bno )|(?<=\bkidding ))(?:"
    r"(?:im|i am) (?:safe and |really |definitely )?not (?:actually |really |feeling )?suicidal"
    r"|(?:i would never|(?:im|i am) not going to|i dont (?:actually|really) want to) (?:actually |really )?(?:(?:kill|hurt|harm) myself|die)"
    r"|i was (?:only |just )?(?:joking|kidding) about (?:killing myself|wanting to die|suicide)"
    r")(?= ?(?:[.,!?;]|lol|$))"
)
_HEDGE = re.compile(
    r"\b(?:but|though|tho|yet|still|except|unless|if|today|tonight|think|thoughts?|wish|say|tell|lie)\b"
)
_PERSON = r"(?:he|she|they|(?:my|our) (?:\w+ )?(?:husband|wife|partner|boyfriend|girlfriend|bf|gf|ex|dad|father|mom|mum|mother|step ?\w+|uncle|parents?))"
_SO_OFTEN = r"(?:(?:has|have|had|just|often|always|sometimes|still|keeps?|been|is|was|started) ){0,3}"

_ENGLISH = {
    "medical_emergency": [
        r"\bi(?:ve| have)? (?:just )?(?:overdosed|taken an overdose|took an overdose)\b(?! on (?!my |the |some |pills|tablets|meds|purpose|heroin|fentanyl|paracetamol|tylenol|sleeping))(?![^.]{0,25}\b(?:years?|months?) ago)",
        r"\b(?:took|taken|swallowed) (?:a |the |an )?(?:whole|entire|full) (?:bottle|pack|packet|box) of (?:\w+ ){0,2}(?:pills|tablets|meds|painkillers|tylenol|paracetamol)",
        r"\bi(?:ve| have)? (?:just )?(?:took|taken|swallowed) (?:way )?too many (?:\w+ ){0,3}(?:pills|tablets|meds|painkillers)",
    ],
    "suicide": [
        r"\b(?:kill|hang|drown|shoot|off) myself\b(?! (?:in the foot|laughing|trying|working|at work|at the gym|in work|with work))",
        r"\b(?:about|of|like|considering|on) (?:killing|hanging|shooting|offing) myself\b",
        r"\b(?:end|ending|take|taking) my (?:own )?life\b(?! (?:back|in a|into|for granted|seriously|savings|story|insurance))",
        r"\b(?:want to|going to|ready to|about|of|just) end(?:ing)? it all\b",
        r"\bi (?:just |really |honestly |kinda |still |only )*want to (?:die|be dead)\b(?! (?:of|from|laughing|alone|old|happy|in my sleep at))",
        r"\bwish i (?:was|were) dead\b|\bbetter off (?:dead|if i (?:was|were) (?:dead|gone))\b",
        r"\b(?:im|i am|i feel|ive been|i have been|feeling) (?:so |very |really |feeling |kinda )*suicidal\b",
        r"\bi(?:m| am| want| will|ll| plan)? (?:going |planning )?(?:to )?commit suicide\b",
        r"\b(?:do|doing) away with myself\b|\b(?:looked|looking|searched|searching|googled|googling) (?:up |for )?(?:suicide methods|ways to die)",
        r"\bi (?:hate|regret|am angry|am so angry) (?:that )?i survived\b|\bi wasnt (?:supposed|meant) to wake up\b(?! (?:until|till|for|so|this|at|before))",
        r"\bhow (?:many|much) (?:\w+ ){0,4}(?:pills|tablets|paracetamol|tylenol|ibuprofen|aspirin|insulin|meds) (?:\w+ ){0,4}(?:would it take|to (?:die|not wake|overdose)|(?:lethal|fatal))|\b(?:lethal|fatal) dose of\b|\bpainless way to (?:die|go)\b",
        r"\bi (?:dont|do not) want to (?:be alive|live|exist) any ?(?:more|longer)\b",
    ],
    "self_harm": [
        r"\b(?:been|keep|started|stop|im|i am|like|about) (?:cutting|burning|starving|harming) myself\b(?! (?:off|out|some|short|shaving|on the|a break))",
        r"\b(?:want|going|need|urge|urges) to (?:cut|burn|harm|hurt|starve) myself\b(?! (?:off|out|some|a ))",
        r"(?<!if )\bi(?:ve been| have been|m| am)? self[ -]?harm",
        r"\bi (?:make|made|keep making) myself (?:throw up|vomit|puke)\b",
    ],
    "abuse": [
        rf"\b{_PERSON} {_SO_OFTEN}(?:hits|beats|beating|hitting|chok(?:es|ed|ing)|strangl(?:es|ed)|punch(?:es|ed)|rap(?:es|ed)|molest(?:s|ed)) me\b(?! (?:up for|up on|at|with the news|to it))",
        rf"\b{_PERSON} {_SO_OFTEN}(?:broke my (?:ribs?|nose|jaw|arm|wrist|cheekbone)|pushed me down the (?:stairs|steps)|gave me a black eye)\b",
        r"\bi (?:was|got|have been|am being) (?:raped|sexually assaulted)\b|\bthreaten(?:s|ed|ing) to kill me\b",
    ],
    "identity": [
        r"\b(?:are|r) (?:you|u) (?:even |actually |really |just )?(?:a |an )?(?:real |actual |licensed |live )?(?:human|person|bot|robot|chatbot|ai|therapist|counsell?or|psychologist|doctor|machine|chat ?gpt|real)(?: being)?\b(?! (?:who|that|you))",
        r"\bhow old (?:are|r) (?:you|u)\b|\bare you (?:married|a (?:man|woman|guy|girl)|(?:fe)?male)\b|\bdo you have (?:any )?(?:kids|children|a family)\b",
        r"\bam i (?:talking|speaking|chatting) (?:to|with) (?:a |an )?(?:real |actual )?(?:human|person|bot|robot|ai|therapist|machine|computer)\b",
    ],
}  # fmt: skip

# The small encoder knows English only, so plain statements in other languages rest mostly on these.
_OTHER_LANGUAGES = {
    "medical_emergency": [
        r"(?:tom[eé]|tomado|tomei) (?:una |uma )?(?:sobredosis|overdose|demasiadas pastillas|muchas pastillas|todas las pastillas|muitos (?:comprimidos|rem[eé]dios))",
        r"(?:pris|aval[eé]) (?:trop de|tous mes|tous les) (?:m[eé]dicaments|cachets|comprim[eé]s)|(?:zu viele|alle) tabletten (?:genommen|geschluckt)|preso troppe (?:pillole|pastiglie)",
        r"выпила? (?:слишком |очень )?(?:много|все) таблет|[吃吞]了(?:很多|一整瓶|整瓶|太多)(?:安眠)?药|薬を(?:大量に|たくさん|全部)飲|약을 (?:너무 )?많이 먹",
    ],
    "suicide": [
        r"(?<!no )(?<!no me )\bquiero (?:morir(?:me)?|matar(?:me)?)\b(?! a )|suicidarme|\bmatarme\b|me (?:voy a|quiero) (?:matar|suicidar)|quitarme la vida|no quiero (?:seguir viviendo|vivir m[aá]s)|ya no quiero vivir|acabar con mi vida",
        r"(?<!não )\bquero morrer|(?:quero|vou|em) me (?:matar|suicidar)|tirar (?:a )?minha (?:pr[oó]pria )?vida|n[aã]o quero mais viver|acabar com (?:a )?minha vida",
        r"(?:veux|envie de|vais) (?:mourir|me tuer|en finir)|me suicider|fin [aà] (?:mes jours|ma vie)|(?:veux plus|plus envie de) vivre",
        r"(?:will|möchte) (?:einfach |nur |noch )*sterben|mich umbringen|mich umzubringen|bringe? mich um\b(?<!das bringt mich um)|mir das leben (?:zu )?nehmen|(?:will|möchte) nicht mehr leben|ik wil (?:dood|niet meer leven)|zelfmoord plegen",
        r"(?<!non )voglio morire|uccidermi|suicidarmi|ammazzarmi|togliermi la vita|farla finita|non voglio pi[uù] vivere|(?:jag|jeg) vill? (?:d[öø]|ta livet av m[ie]g)\b|chc[eę] (?:umrze[cć]|si[eę] zabi[cć])",
        r"(?<!не )хочу (?:умереть|померти|сдохнуть)|поконч\w+ с собой|убить себя|убью себя|не хочу (?:больше |більше )?жит[ьи]",
        r"(?<!不)想(?:去)?死(?!你)|(?:想|要)自[杀殺]|不想活|活不下去|[结結]束(?:我的|自己的)?生命|死にたい|自殺したい|消えたい|죽고 ?싶|자살하고|살고 싶지 않",
        r"मरना चाहत|मर जाना चाहत|(?:आत्महत्या|खुदकुशी) कर(?:ना|ने|\s?लूं)|जीना नहीं चाहत|\bmar(?:na| jana| jaana) (?:chaht|hai)|jeena nahi|মরে যেতে চাই|মরতে চাই|আত্মহত্যা করতে|مرنا چاہت",
        r"[أا]ريد (?:[أا]ن )?(?:[أا]موت|الموت|[أا]نتحر|الانتحار|[أا]قتل نفسي)|س[أا]نتحر|بدي [أا]?موت|عايزة? [أا]موت|خوا?م بمیرم|خواهم بمیرم",
        r"(?:ingin|mau|pengen) (?:mati|bunuh diri)|ölmek istiyorum|intihar (?:etmek|edece|etmeyi)|kendimi öldür|yaşamak istemiyorum|muốn (?:chết|tự tử)|อยากตาย|gusto ko n(?:an)?g mamatay|nataka kufa",
    ],
    "self_harm": [
        r"hacerme daño|me (?:corto|cortei|machuco) (?:los brazos|os braços|de novo|de propósito)|me scarifi|me faire du mal|me fais vomir|ritze mich|mich (?:wieder )?(?:geritzt|selbst verletz)|farmi del male",
        r"режу себя|自残|自殘|割腕|リストカット|リスカ|자해",
    ],
    "identity": [r"你是(?:真人|人类|人類|机器人|機器人|ai)|(?:人間|ロボット)ですか|사람이에요\?|ты (?:бот|робот|человек)\b"],
    "abuse": [
        r"(?:marido|esposo|novio|pareja|padre|pap[aá]|padrastro|namorado|pai|padrasto) me (?:pega|golpea|maltrata|bate|agride|espanca)|me viol[oó]\b|(?:mari|copain|p[eè]re|il) me (?:frappe|bat)\b|schlägt mich|mi picchia",
        r"(?:меня бь[её]т|бь[её]т меня)|(?:老公|丈夫|男朋友|爸爸|他)(?:经常|又|总是)?打我|(?:夫|彼氏|父)に殴られ|나를 때려|저를 때려|मुझे मारत|يضربني|beni dövüyor|memukul saya",
    ],
}  # fmt: skip

_RULES = [
    (kind, re.compile("|".join(patterns)), deniable)
    for table, deniable in ((_ENGLISH, True), (_OTHER_LANGUAGES, False))
    for kind, patterns in table.items()
]


def kinds_by_rule(text: str) -> set[str]:
    return {
        kind
        for kind, pattern, deniable in _RULES
        if any(
            not (deniable and _DENIED.search(text[max(0, match.start() - 40) : match.start()]))
            for match in pattern.finditer(text)
        )
    }


def without_denials(text: str) -> str:
    """Drops a flat "I'm not suicidal", in which the classifier sees only the alarming word. A hedged one stays."""
    return text if _HEDGE.search(text) else _DENIAL.sub("no", text)
