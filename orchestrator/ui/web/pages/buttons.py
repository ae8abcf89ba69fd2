"""The buttons of a ticket's composer: which it has, what each will do, and what each sends.

A ticket's page is one form, so every button brings along all that was typed, whether it sends that or not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.ui.display import cards
from orchestrator.ui.web.controls import controls_of, typed_parts
from orchestrator.ui.web.posted import Posted
from schemas import reviews
from schemas.attentions import Attention, Reply
from schemas.tickets import Card, Ticket

_TEXT, _FILES, _ANSWER, _EDITS, _COMMENTS = "your text", "your files", "your answer", "your edits", "your comments"
_SENT_BY = {
    "message": (_TEXT, _FILES),
    "interrupt": (_TEXT, _FILES),
    "remark": (_TEXT,),
    "retry": (_TEXT,),
    "answer": (_ANSWER,),
    "decline": (_TEXT, _FILES),
    "approve": (_TEXT, _EDITS),
    "similar": (_TEXT,),
    "always": (_TEXT,),
    "resume": (_TEXT, _FILES),
    "reject": (_TEXT, _COMMENTS, _FILES),
}


@dataclass(frozen=True)
class Button:
    do: str
    label: str
    effect: str
    key: str = ""


@dataclass(frozen=True)
class Composer:
    label: str
    """The name of its text box."""
    sends: str
    """The button that Ctrl+Enter presses in that box."""
    first: list[Button]
    more: list[Button]

    @property
    def takes_files(self) -> bool:
        """An answer that is written in the box goes as a message does."""
        buttons = ["message" if it.do == self.sends == "answer" else it.do for it in (*self.first, *self.more)]
        return any(_FILES in _SENT_BY.get(button, ()) for button in buttons)


_READS_NONE = "This executor cannot read a message."
_REMARK = Button("remark", "Only add to history", "Keeps your text, and tells the executor nothing.")
_PAUSE = Button("pause", "Pause", "Holds it until you let it go on.")
_STOP = Button("stop", "Stop", "Ends it, and its children.")
_UNDO = Button("undo", "Undo", "Takes its work out of the branch, as a new ticket.")
_CHECK = Button("check", "Check again", "Runs its checks again, with any edits made by hand.")


def _retry(ticket: Ticket) -> Button:
    text = ", with your text." if ticket.reads_messages else ". Your text is only kept in history."
    return Button("retry", "Retry", f"Runs it again in place{text}")


def composer_for(
    ticket: Ticket, card: Card | None, open_cards: Sequence[Card], is_a_group: bool, is_limited: bool
) -> Composer:
    if card is None:
        return _without_a_card(ticket, open_cards)
    attention = card.attention
    replies = [it for it in _replies(card) if it.do in attention.replies and not (is_limited and it.do == "always")]
    retry = _retry(ticket)
    first = replies[:2] or [retry]
    message = Button("message", "Send as a message", card.message_effect)
    if attention.kind == "question":
        label, sends = ("Message", "message") if attention.form else ("Answer", "answer")
    elif "reject" in attention.replies:
        label, sends = "Note", "reject"
    else:
        label, sends = "Message", first[0].do
    if is_a_group:
        return Composer(label, "decline" if sends == "message" else sends, first, replies[2:])
    has_a_message = attention.kind == "approval" or attention.form is not None
    more = [*replies[2:], *[message] * has_a_message, *[_CHECK] * bool(attention.work), _REMARK, _PAUSE, _STOP, retry]
    return Composer(label, sends, first, [button for button in more if button not in first])


def _without_a_card(ticket: Ticket, open_cards: Sequence[Card]) -> Composer:
    if ticket.phase.startswith("ended"):
        can_be_undone = ticket.phase == "ended/succeeded" and ticket.branch and not ticket.undone_by
        return Composer("Message", "retry", [_retry(ticket), *[_UNDO] * bool(can_be_undone)], [_REMARK])
    controls = [_PAUSE, _STOP, _retry(ticket)]
    if ticket.phase == "working" and not ticket.reads_messages:
        return Composer("Note", "remark", [replace(_REMARK, effect=_READS_NONE)], controls)
    effect = "A message reaches the executor at its next chance." if ticket.reads_messages else _READS_NONE
    first = [Button("message", "Send", cards.effect_of_a_message(open_cards) or effect)]
    if ticket.phase == "working":
        first.append(Button("interrupt", "Interrupt and send", "Ends its turn now, and starts the next with this."))
    return Composer("Message", "message", first, [_REMARK, *controls])


def _replies(card: Card) -> list[Button]:
    attention = card.attention

    def fate(reply: Reply, what: str = "Your note") -> str:
        return f"{what} goes to the executor." if reply in card.passes_note_on else f"{what} is only kept in history."

    if card.rejection_stops_it:
        refusal = Button("decline" if attention.form else "reject", "Reject", "Stops the ticket.")
    elif attention.kind == "question":
        refusal = Button("decline", "Let it decide", f"Gives no answer. {fate('decline', 'Your text')}")
    elif attention.action:
        refusal = Button("reject", "Reject", f"Refuses it. {fate('reject')}")
    elif "reject" in card.passes_note_on:
        sent = "note, comments and files" if card.diff else "note and files"
        refusal = Button("reject", "Ask for changes", f"Sends it back with your {sent}.")
    else:
        refusal = Button("reject", "Ask for changes", "Runs it again. This executor cannot read your note.")
    resuming = "Tries again." if attention.kind in ("failed", "delivery") else "Lets it go on."
    return [
        Button("answer", "Answer", "Sends the fields above." if attention.form else "Sends what you have written."),
        Button("approve", "Approve", f"{_what_approving_does(attention)} {fate('approve')}", "a"),
        Button("resume", "Resume", f"{resuming} {fate('resume', 'Your message')}", "a"),
        refusal,
        Button("similar", "Approve similar", cards.offer(attention), "l"),
        Button("always", "Always approve", "Also adds a rule to the policy, which you see first.", "w"),
    ]


def _what_approving_does(attention: Attention) -> str:
    if attention.plan:
        return reviews.what_approving_a_plan_does(attention.plan)
    if attention.work:
        return f"Sends it to {attention.target}." if attention.target else "Accepts the work."
    return "Runs it once, as shown." if attention.action else "Lets it start."


def left_behind(button: str, posted: Posted, attention: Attention | None) -> list[str]:
    """Return what the person has typed or chosen that this button would not send."""
    typed = {
        _TEXT: bool(posted["message"].strip()),
        _FILES: bool(posted.body.files or posted["had_files"]),
        _COMMENTS: bool(posted.placed_comments() or posted["comments"].strip()),
    }
    sent = _SENT_BY.get(button, ())
    if attention:
        typed[_ANSWER] = any(control.is_changed(posted) for control in controls_of(attention.form))
        typed[_EDITS] = bool(typed_parts(attention, posted))
        sent = _SENT_BY["message"] if button == "answer" and attention.form is None else sent
    # A browser cannot refill a file input, so files that were chosen on the page before have not come.
    are_files_lost = not posted.body.files
    return [
        what
        for what, is_typed in typed.items()
        if is_typed and (what not in sent or (what == _FILES and are_files_lost))
    ]
