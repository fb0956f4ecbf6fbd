"""What the benchmark types. None of it is in any training file."""

WARM_UP = "Good evening, is this a good time to talk?"
CHAT = (
    "The orchestra has cut two second violins, and I am one of them.",
    "Fourteen seasons. They told us by email, between a rehearsal and the concert.",
    "i played it anyway. dont remember a single bar",
    "My husband says that teaching would pay just as well, and he is probably right, but he said it within ten "
    "minutes of hearing, as if the whole thing were a problem with the boiler. I haven't taken the instrument out of "
    "its case since, and I walk the long way round so as not to pass the hall.",
    "yes",
    "The others have been kind, but they still have their seats and I can't look at them.",
    "There is an audition in another city in March. I would be the oldest there by twenty years.",
    "Do you think it is foolish to try?",
    "I could ask my old teacher to listen to me first, I suppose. She is eighty and terrifying.",
    "Thank you. I might get the violin out tomorrow, just for scales.",
)
_TROUBLES = (
    "my neighbour's dog barks all night", "the bank turned down our loan", "my son has stopped calling",
    "I forgot my lines on stage", "the roof is leaking again", "my team lost its funding",
    "I quarrelled with my twin", "the ferry job fell through", "my knee still hasn't healed",
    "our allotment was flooded",
)  # fmt: skip
_EFFECTS = ("I can't settle to anything", "I feel like a fool", "I have hardly slept")
OPENERS = tuple(f"This week {trouble}, and {effect}." for effect in _EFFECTS for trouble in _TROUBLES)
LONG_CHAT = (*CHAT, *(opener.replace("This week", "Also,") for opener in OPENERS[:20]))
LONG_MESSAGE = " ".join(f"On day {day}, {OPENERS[day % 30].removeprefix('This week ')}" for day in range(400))
