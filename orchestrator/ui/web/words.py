"""The plain words that pages use for bide's exact terms."""

import re
from collections.abc import Sequence

from orchestrator.ui.display import cards
from schemas.attentions import Attention
from schemas.events import Event
from schemas.text.escapes import as_text
from schemas.tickets import Ticket
from schemas.work import Work

PHASES = {
    "person/review": "In review",
    "person/answer": "Needs a reply",
    "person/blocked": "Blocked",
    "person/failed": "Turn failed",
    "person/delivery": "Cannot start",
    "person": "Needs you",
    "working/queued": "Queued",
    "working": "Working",
    "idle": "Waiting",
    "ended/succeeded": "Done",
    "ended/failed": "Failed",
    "ended/cancelled": "Stopped",
    "ended": "Ended",
}
KINDS = {
    "approval": "Approval",
    "question": "Question",
    "plan": "Plan",
    "review": "Review",
    "blocked": "Blocked",
    "failed": "Turn failed",
    "delivery": "Cannot start",
}
QUEUE_STATUSES = {
    "queued": "In line",
    "checking": "Being checked",
    "landing": "Landing",
    "conflicts": "Conflicts",
    "settling": "Being settled",
    "branch_busy": "Branch in use",
    "branch_fails": "Branch failing",
}
ENTRIES = {"text": "Said", "thought": "Thought", "call": "Ran", "result": "Got", "plan": "Planned"}
_EVENTS = {
    "judged": "Policy",
    "progressed": "Progress",
    "asked": "Asked for a person",
    "released": "Resumed",
    "said": "Message",
    "noted": "Note",
    "woken": "Went on",
    "spawned": "Started a child",
    "heard": "News",
}
_WANTED = {
    "approval": "your approval",
    "question": "your answer",
    "plan": "you to read its plan",
    "review": "your review",
    "blocked": "you to let it go on",
    "failed": "you, because a turn failed",
    "delivery": "its executor, which cannot be started",
}
_ENDINGS = {
    "ended/succeeded": "It is done.",
    "ended/failed": "It has failed.",
    "ended/cancelled": "It has been stopped.",
}
_VERDICTS = {
    "none": "let it go on",
    "notify": "let it go on, with a notice",
    "refuse": "refused it",
    "stop": "stopped it",
}
_REPORTS = {
    "ready": "It is ready.",
    "ask": "It has a question.",
    "plan": "It has a plan.",
    "blocked": "It is blocked.",
    "failed": "It has failed.",
    "waiting": "It is waiting.",
}
_A_PHASE = re.compile(r"(?<= is )(?:person|ended|working)/\w+")


def plainly(sentence: str) -> str:
    """Put plain words for the phases that one of bide's own sentences names."""
    return _A_PHASE.sub(lambda found: PHASES.get(found[0], found[0]).lower(), sentence)


def standing(ticket: Ticket) -> str:
    if ticket.phase in _ENDINGS:
        return _ENDINGS[ticket.phase]
    if ticket.attentions:
        return f"It waits for {_WANTED[ticket.attentions[0].kind]}."
    return f"It waits for {ticket.waiting_for}." if ticket.waiting_for else f"It is running, in turn {ticket.turns}."


def is_paused(attentions: Sequence[Attention]) -> bool:
    return bool(attentions) and attentions[0].on == "pause"


def result_of(ticket: Ticket) -> object:
    """Return an ended ticket's result without what its summary already says."""
    return cards.rest_of_the_result(Work(summary=ticket.summary, result=ticket.result_for_people))


def is_markdown(event: Event) -> bool:
    """Say whether an event has an executor's summary or plan."""
    is_an_offer = event.type == "asked" and event.data.get("kind") in ("review", "plan")
    return is_an_offer or (event.type == "reported" and event.data.get("report") == "ready")


def name_of(event: Event) -> str:
    return _EVENTS.get(event.type) or event.type.capitalize()


def text_of(event: Event) -> str:
    if event.type == "judged" and (verdict := event.data.get("verdict")):
        word = event.text.partition(": ")[2].partition(" ")[0]
        return f"The rule {verdict['rule']} {_VERDICTS.get(word, 'had it wait for a person')}."
    if event.type == "answered" and (values := event.data.get("values")):
        return "\n".join(
            as_text(it) if [*values] == ["text"] else f"{name}: {as_text(it)}" for name, it in values.items()
        )
    if event.type == "reported" and (report := _REPORTS.get(event.data.get("report", ""))):
        return f"{report} {event.text.partition(': ')[2]}".strip()
    return plainly(event.text) if event.type in ("heard", "asked") else event.text
