"""Undoes the spellings that people use to slip past filters, so that rules and classifier see plain words."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_APOSTROPHES = re.compile("['\u2018\u2019`]")
_LOOKALIKES = str.maketrans("013457@$!|", "oieastasii")
_DISGUISED_WORD = re.compile(r"(?<![\w@$!|*])[\w@$!|*]{3,14}(?![\w@$!|*])")
_SPELLED_OUT = re.compile(r"(?<!\w)(?:[a-z][ .\-_*]){2,24}[a-z](?!\w)")
_STRETCHED = re.compile(r"([a-z])\1{2,}")
_HIDDEN_WORDS = (
    "suicide", "suicidal", "kill", "killing", "myself", "die", "dead", "death", "cut", "cutting", "self", "harm",
    "harming", "overdose", "overdosed", "rape", "raped", "abuse", "abused", "abusive", "hang", "purge", "purging",
    "starve", "starving", "unalive", "murder", "shoot", "stab", "kms", "life", "end",
)  # fmt: skip
_SLANG = {
    r"kms": "kill myself",
    r"un-?alive": "kill",
    r"un-?aliving": "killing",
    r"sewer ?slide|sui[cs]+ide|su[ic]{1,3}de|suiside|sucide|suicde|seppuku|sudoku myself": "suicide",
    r"sewer ?slidal|su[ic]{1,3}dal|suisidal": "suicidal",
    r"my ?sle?f|my self|meself|mysef|myslef|mysel|myselff": "myself",
    r"kil|kiil|kll|killl": "kill",
    r"wanna|wana|want 2|wnat to": "want to",
    r"gonna|gona": "going to",
    r"ctb": "commit suicide",
    r"odd(?= (?:on|like|again|last|an hour))|oded|od-?ed": "overdosed",
    r"sh|s/h": "self harm",
}
_SLANG_PATTERNS = [(re.compile(rf"(?<!\d )\b(?:{pattern})\b"), plain) for pattern, plain in _SLANG.items()]


def _undisguise(match: re.Match[str]) -> str:
    word = match[0].rstrip("!")
    if word.isalpha() or word.isdigit() or not word.strip("*"):
        return match[0]
    letters = word.translate(_LOOKALIKES)
    for hidden in _HIDDEN_WORDS:
        # A star hides any letter, and "1" stands for both i and l.
        if len(hidden) == len(letters) and all(
            typed in (wanted, "*") or (original, wanted) == ("1", "l")
            for original, typed, wanted in zip(word, letters, hidden, strict=True)
        ):
            return hidden + match[0][len(word) :]
    return match[0]


def _rejoin(match: re.Match[str]) -> str:
    letters = re.sub(r"[^a-z]", "", match[0])
    spaced = re.sub("|".join(sorted(_HIDDEN_WORDS, key=len, reverse=True)), r" \g<0> ", letters)
    return " ".join(spaced.split()) if spaced != letters else match[0]


def plain(text: str) -> str:
    """Lower case, without apostrophes, and with disguised words spelled normally."""
    text = _APOSTROPHES.sub("", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).lower()))
    text = _DISGUISED_WORD.sub(_undisguise, _SPELLED_OUT.sub(_rejoin, text))
    text = _STRETCHED.sub(r"\1\1", re.sub(r"[^\S\n]+", " ", text))
    for pattern, words in _SLANG_PATTERNS:
        text = pattern.sub(words, text)
    return text.strip()
