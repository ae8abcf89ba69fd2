"""What the buttons on a ticket's page do. Where one needs a second look, the page comes back with a question."""

from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Request, Response

from orchestrator.service.replies import Receipt
from orchestrator.ui.web.access import require_visible
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.controls import read_controls
from orchestrator.ui.web.errors import STATUSES
from orchestrator.ui.web.pages.leftovers import left_behind, typed_arguments
from orchestrator.ui.web.pages.outcomes import redirect
from orchestrator.ui.web.pages.ticket import ticket_page
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import fingerprint
from orchestrator.ui.web.sessions import OpenService, Person, scope_of, service_of
from schemas.actors import Actor
from schemas.attentions import Attention
from schemas.controls import CONTROLS, Control, Retry
from schemas.errors import BideError
from schemas.forms.editing import edits

router = APIRouter()
_REPLIES = ("answer", "approve", "similar", "always", "resume", "reject", "decline")
_LARGEST_GROUP = 25


@router.post("/attentions/{id}")
async def on_a_card(service: OpenService, request: Request, by: Person, id: str, posted: Form) -> Response:
    attention = await service.inbox.attention(id)
    return await _Press(request, by, posted, attention.ticket, attention).respond()


@router.post("/tickets/{id}")
async def on_a_ticket(request: Request, by: Person, id: TicketId, posted: Form) -> Response:
    return await _Press(request, by, posted, id, None).respond()


@dataclass
class _Question:
    """What to ask before a button does its work."""

    lines: list[str] = field(default_factory=list)
    rule: str = ""
    dropped: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A yes holds only for the very question that was asked."""
        return fingerprint(repr(self))[:16]


@dataclass
class _Press:
    """One press of a button."""

    request: Request
    by: Actor
    posted: Posted
    ticket: int
    attention: Attention | None

    def __post_init__(self) -> None:
        self.service = service_of(self.request)
        # The button that says yes to a question has that question's id after its name.
        self.do, _, self.agreed_to = self.posted["do"].partition(" ")
        self.others = self.posted.lists.get("with", [])[:_LARGEST_GROUP]

    async def respond(self) -> Response:
        for other in self.others:
            await require_visible(self.request, other)
        if self.do == "nothing":
            return await self._page_again(200)
        try:
            if self.do in ("preview", "stop_preview"):
                previews = self.service.previews
                await (previews.start if self.do == "preview" else previews.stop)(self.by, self.ticket)
                return await self._page_again(200)
            question = await self._question()
            if (question.lines or question.dropped) and question.id != self.agreed_to:
                return await self._page_again(200, question=question, do=self.do)
            if self.do in _REPLIES and self.attention:
                return await self._reply(self.attention)
            return await self._control()
        except BideError as error:
            return await self._page_again(STATUSES[error.code], error=error.message)

    async def _page_again(self, status: int, **values: Any) -> Response:
        return await ticket_page(
            self.request, self.ticket, status, self.attention, self.others, posted=self.posted, **values
        )

    def _as_a_control(self) -> Control | None:
        if self.do == Retry.name:
            return Retry(say=self.posted["message"] if self.posted["message"].strip() else None)
        return CONTROLS[self.do]() if self.do in CONTROLS else None

    async def _question(self) -> _Question:
        question = _Question(dropped=left_behind(self.do, self.posted, self.attention))
        if (control := self._as_a_control()) and control.warning:
            with_it = ", with your message" if isinstance(control, Retry) and control.say else ""
            question.lines = [f"{control.name.capitalize()} this ticket{with_it}? {control.warning}"]
            question.lines += await self.service.replies.side_effects(control, self.ticket)
        elif self.do == "always" and self.attention and self.attention.status == "pending":
            if scope_of(self.request):
                raise BideError(
                    "forbidden", "A rule holds for all tickets, and this token is only for some. Approve it."
                )
            question.rule = (await self.service.policy.propose_always(self.by, self.attention.id)).toml
            question.lines = [
                "Approve it, and add this to the policy?" if question.rule else "The policy allows it now."
            ]
        return question

    async def _reply(self, attention: Attention) -> Response:
        receipt, is_only_some = await self._reply_to(attention), False
        for other in self.others:
            try:
                await self._reply_to(await self.service.inbox.attention(other))
            except BideError as error:
                if error.code not in ("already_resolved", "expired"):
                    raise
                is_only_some = True
        words = (self.do == "always" and "always", is_only_some and "some", *_about(receipt))
        return redirect("/", self.posted, *words, done=attention.id)

    async def _reply_to(self, attention: Attention) -> Receipt:
        replies, posted = self.service.replies, self.posted
        sender, note = posted.sender_of_a_reply(self.by), posted["note"].strip() or None
        if self.do == "answer":
            return await replies.answer(sender, attention.id, read_controls(attention.form, posted))
        if self.do in ("reject", "decline"):
            return await replies.reject(sender, attention.id, note, posted.comments())
        if self.do == "resume":
            return await replies.release(sender, attention.id, posted["message"].strip() or None)
        if self.do == "always" and attention is self.attention:
            return (await self.service.policy.approve_always(sender, attention.id, note))[0]
        by_hand = await self.service.inbox.hand_edits(attention)
        if by_hand and fingerprint(by_hand) != posted["hand_edits"]:
            raise BideError("out_of_date", "Its files have been edited by hand. Look at that before you approve.")
        action = attention.action if self.do == "approve" else None
        edit = edits(action.args, typed_arguments(attention, posted)) if action else None
        return await replies.approve(sender, attention.id, note, edit, similar=self.do == "similar")

    async def _control(self) -> Response:
        replies, posted, ticket = self.service.replies, self.posted, self.ticket
        sender, message = posted.sender_of_a_control(self.by), posted["message"]
        match self.do:
            case "message" | "interrupt":
                receipt = await replies.say(sender, ticket, message, self.do == "interrupt", posted.body.uploads())
            case "remark":
                receipt = await replies.note(posted.sender_of_a_reply(self.by), ticket, message)
            case _ if control := self._as_a_control():
                receipt = await replies.control(sender, ticket, control)
            case _:
                raise BideError("invalid_input", "That is not one of this page's buttons. Use one that is.")
        return redirect(f"/tickets/{receipt.ticket.id}", posted, self.do, *_about(receipt))


def _about(receipt: Receipt) -> tuple[str | bool, ...]:
    return receipt.ticket.repeated and "again", receipt.text_is_only_noted and "noted"


@router.post("/attentions/{id}/fork")
async def fork(service: OpenService, by: Person, id: str, posted: Form) -> Response:
    made = await service.tickets.fork(id, by, posted.key)
    return redirect(f"/tickets/{made.id}", posted, "fork", made.repeated and "again")
