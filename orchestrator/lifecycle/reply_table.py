"""The one table of which replies fit which Attention, and of what a person's message does to each.

The lifecycle checks replies against it, and every front end draws its keys, buttons and menus from it.
"""

from dataclasses import dataclass
from typing import Literal

from orchestrator.lifecycle.state import TicketState
from schemas.attentions import Attention, Reply

Situation = Literal["form", "plain question", "action", "submit", "plan", "review", "blocked", "lost host", "delivery"]
MessageEffect = Literal["answers", "withdraws", "asks for changes", "releases", "is stored"]


@dataclass(frozen=True)
class Row:
    replies: tuple[Reply, ...]
    """The replies that it takes, the most usual first."""
    message: MessageEffect
    """What a person's message does to it."""
    passes_note_on: tuple[Reply, ...]
    """The replies whose note is given to the executor."""


_ON_AN_ACTION: tuple[Reply, ...] = ("approve", "reject", "similar", "edit", "always")
TABLE: dict[Situation, Row] = {
    "form": Row(("answer", "decline"), "withdraws", passes_note_on=("decline",)),
    "plain question": Row(("answer", "decline"), "answers", passes_note_on=("decline",)),
    "action": Row(_ON_AN_ACTION, "withdraws", passes_note_on=_ON_AN_ACTION),
    "submit": Row(("approve", "reject"), "is stored", passes_note_on=("approve",)),
    "plan": Row(("approve", "reject", "edit"), "asks for changes", passes_note_on=("approve", "reject", "edit")),
    "review": Row(("approve", "reject"), "asks for changes", passes_note_on=("reject",)),
    "blocked": Row(("message", "resume", "stop"), "releases", passes_note_on=("resume",)),
    "lost host": Row(("retry", "stop"), "releases", passes_note_on=()),
    "delivery": Row(("resume", "stop"), "releases", passes_note_on=("resume",)),
}


def row_for(attention: Attention) -> Row:
    return TABLE[_situation(attention)]


def _situation(attention: Attention) -> Situation:
    match attention.kind:
        case "question":
            return "plain question" if attention.form is None else "form"
        case "approval":
            return "action" if attention.action else "submit"
        case "blocked" | "failed":
            return "lost host" if attention.rule == "guard:host" else "blocked"
        case "plan" | "review" | "delivery":
            return attention.kind


def replies_to(attention: Attention) -> tuple[Reply, ...]:
    """Return the replies that this Attention takes now."""
    if attention.status != "pending":
        return ()
    return tuple(reply for reply in row_for(attention).replies if reply != "similar" or attention.similar)


def replies_that_pass_a_note_on(ticket: TicketState, attention: Attention) -> tuple[Reply, ...]:
    """Return the replies whose note this ticket's executor would really get."""
    # After the work stage, an action can only be a connection that a check made, and the executor never hears of it.
    is_not_the_executors = attention.action is not None and ticket.run.stage != "work"
    if not ticket.reads_inputs() or is_not_the_executors:
        return ()
    return row_for(attention).passes_note_on


def effect_of_a_message(ticket: TicketState, attention: Attention) -> str:
    """Tell a person what their message would do, since "go ahead" is easily taken for an approval."""
    what = (
        "approve the action. It withdraws the request"
        if attention.action
        else "fill in the form. It withdraws the question"
    )
    offered = "plan" if attention.plan else "work"
    effects: dict[MessageEffect, str] = {
        "answers": "A message is taken as your answer.",
        "withdraws": f"A message does not {what}, and the executor reads your words instead.",
        "asks for changes": f"A message does not accept the {offered}. It sends the {offered} back for changes.",
        "releases": "A message lets the ticket go on.",
        "is stored": "A message does not let the ticket start. It is kept for the executor.",
    }
    unread = "" if ticket.reads_inputs() else " This executor cannot read it."
    return effects[row_for(attention).message] + unread
