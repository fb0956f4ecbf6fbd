"""The Tone over time tab: the paper's Figure 4, worked out as the reader watches."""

import random
from functools import cache
from itertools import islice

from pydantic import BaseModel, Field

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Request
from emstremo.corpus import Dialogue, examples_of
from emstremo.errors import EmstremoError
from emstremo.figures.course import Course, course_figure
from emstremo.safety.guard import Verdict
from emstremo.storage import read_assets
from emstremo.ui.controls import choice, html, report, slot
from emstremo.ui.models import Models
from emstremo.ui.protocol import Patches
from emstremo.ui.queue import Queue

EXPLANATION = (
    "<p>The paper's Figure 4. The model reads each dialogue, and at every reply gives the tone that it derives for the "
    "strategy used there. The dialogues are those of the file open in Replay, or else the project's own, which are "
    "model-written. Click a name to hide its line, double-click to see it alone, and drag to zoom.</p>"
)
COUNTS = (20, 60, 200)
MOST_REPLIES = 20
LONG_ENOUGH = 6
DRAWN_EVERY = 5


class Sample(BaseModel):
    model: str | None = None
    count: int = Field(COUNTS[0], gt=0, le=COUNTS[-1])
    dialogues: list[Dialogue] = Field([], max_length=COUNTS[-1])


def build_course_tab() -> None:
    html(EXPLANATION + slot("course-notice", "notice"))
    report("course", count=choice(COUNTS, "Dialogues to read", elem_id="count"))
    html(slot("course-plot", "figure"))


@cache
def _own_dialogues() -> list[Dialogue]:
    long = [each for file in read_assets("dialogues", Dialogue) for each in file if len(each.dialog) >= 2 * LONG_ENOUGH]
    return random.Random(0).sample(long, len(long))[: COUNTS[-1]]


def _tone(supporter: Emstremo, request: Request) -> dict[str, float]:
    return supporter.planner.plan(request, Verdict()).saying("").system_emotion


async def draw_course(models: Models, queue: Queue, sample: Sample) -> Patches:
    source = "dialogues of the open file" if sample.dialogues else "of the project's own dialogues"
    courses: list[Course] = []
    with queue.place():
        dialogues = (sample.dialogues or await queue.wait(_own_dialogues))[: sample.count]
        supporter = await queue.wait(models.get, models.known(sample.model))
        for number, dialogue in enumerate(dialogues, 1):
            examples = islice(examples_of(dialogue), MOST_REPLIES)
            requests = [Request(**dict(each.context), strategy=each.strategy) for each in examples]
            if requests:
                courses.append([await queue.think(_tone, supporter, request) for request in requests])
            if courses and (number % DRAWN_EVERY == 0 or number in (1, len(dialogues))):
                more = " so far" * (number < len(dialogues))
                yield {"plots": {"course-plot": course_figure(courses, source + more)}}
    if not courses:
        raise EmstremoError("In these dialogues the supporter never answers the seeker.")
