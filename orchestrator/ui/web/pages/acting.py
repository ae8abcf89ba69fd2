"""What the buttons on a ticket's page do. Where one needs a second look, the page comes back with a question."""

from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Request, Response

from orchestrator.service.inbox import LARGEST_GROUP
from orchestrator.service.replies import Receipt
from orchestrator.ui.display.views import ONLY_NOTED
from orchestrator.ui.web import words
from orchestrator.ui.web.access import require_visible
from orchestrator.ui.web.api.requests import TicketId
from orchestrator.ui.web.controls import WrongFields, read_controls, read_edit
from orchestrator.ui.web.errors import STATUSES
from orchestrator.ui.web.pages.buttons import left_behind
from orchestrator.ui.web.pages.frame import address_of, place_of, waiting
from orchestrator.ui.web.pages.notices import CAME_TWICE, Notice, decided, redirect
from orchestrator.ui.web.pages.ticket import ticket_page
from orchestrator.ui.web.posted import Form, Posted
from orchestrator.ui.web.render import fingerprint, link
from orchestrator.ui.web.sessions import OpenService, Person, scope_of, service_of
from orchestrator.ui.web.sight import sight_of
from schemas.actors import Actor
from schemas.attentions import Attention
from schemas.controls import CONTROLS, Control, Retry
from schemas.errors import BideError

router = APIRouter()
_REPLIES = ("answer", "approve", "similar", "always", "resume", "reject", "decline")
_HAS_CLOSED = ("already_resolved", "expired")
_DONE = {
    "message": "Your message was sent.",
    "interrupt": "Its turn was interrupted, and your message was sent.",
    "remark": "Your text was added to its history.",
    "stop": "It was stopped.",
    "retry": "It was set to run again.",
    "check": "It was sent to be checked again.",
    "undo": "This ticket was made to undo it.",
}


@router.post("/attentions/{id}")
async def on_a_card(service: OpenService, request: Request, by: Person, id: str, posted: Form) -> Response:
    attention = await service.inbox.attention(id)
    return await _Press(request, by, posted, attention.ticket, attention, is_from_the_inbox=True).respond()


@router.post("/tickets/{id}")
async def on_a_ticket(service: OpenService, request: Request, by: Person, id: TicketId, posted: Form) -> Response:
    attention = await service.inbox.attention(f"{id}.{posted['attention']}") if posted["attention"] else None
    return await _Press(request, by, posted, id, attention, is_from_the_inbox=False).respond()


@router.get("/sent/{key}")
async def sent(service: OpenService, key: str) -> bool:
    """The script asks this of a draft that was sent, if it never saw the page that should have followed."""
    return await service.replies.has_applied(key)


@dataclass
class _Question:
    """What to ask before a button does its work."""

    do: str
    typed: list[str]
    lines: list[str] = field(default_factory=list)
    rule: str = ""
    dropped: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A yes holds only for the very question that was asked, about the very text that it would drop."""
        return fingerprint(repr(self))[:16]


@dataclass
class _Press:
    """One press of a button."""

    request: Request
    by: Actor
    posted: Posted
    ticket: int
    attention: Attention | None
    is_from_the_inbox: bool
    """If so, a reply leads on to the next wait. Otherwise it leads back to the ticket."""

    def __post_init__(self) -> None:
        self.service = service_of(self.request)
        # The button that says yes to a question has that question's id after its name. If the page comes back once
        # more, as for a password that has to be typed again, a field has it.
        self.do, _, agreed_to = self.posted["do"].partition(" ")
        self.agreed_to = agreed_to or self.posted["agreed"]
        self.others = self.posted.lists.get("with", [])[:LARGEST_GROUP]
        self.text = self.posted["message"] if self.posted["message"].strip() else None
        self.search = self.request.query_params.get("search", "")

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
                return await self._page_again(200, question=question)
            if self.do in _REPLIES and self.attention:
                return await self._reply(self.attention)
            return await self._control()
        except WrongFields as wrong:
            return await self._page_again(422, error=f"Nothing was sent. {wrong.message}", problems=wrong.problems)
        except BideError as error:
            message = (await sight_of(self.request)).sentence(error.message)
            return await self._page_again(STATUSES[error.code], error=words.plainly(message))

    async def _page_again(self, status: int, **values: Any) -> Response:
        # On a ticket's own page, another card may have taken the place of the one for which this was typed.
        values |= {"posted": self.posted, "typed_for": self.attention}
        values["agreed"] = self.agreed_to if self.do == "answer" else ""
        only = self.attention if self.is_from_the_inbox else None
        return await ticket_page(self.request, self.ticket, status, only, self.others, **values)

    def _as_a_control(self) -> Control | None:
        if self.do == Retry.name:
            return Retry(say=self.text)
        return CONTROLS[self.do]() if self.do in CONTROLS else None

    async def _question(self) -> _Question:
        typed = [self.posted["message"], self.posted["comments"], *(text for _, text in self.posted.placed_comments())]
        question = _Question(self.do, typed, dropped=left_behind(self.do, self.posted, self.attention))
        if (control := self._as_a_control()) and control.warning:
            has_a_message = isinstance(control, Retry) and control.say
            is_read = has_a_message and (await self.service.tickets.show(self.ticket)).reads_messages
            with_it = ", with your message" if is_read else ""
            question.lines = [f"{control.name.capitalize()} this ticket{with_it}? {control.warning}"]
            if not scope_of(self.request):
                question.lines += await self.service.replies.side_effects(control, self.ticket)
        elif self.do == "always" and (attention := await self._first_that_is_open()):
            if scope_of(self.request):
                raise BideError(
                    "forbidden", "A rule holds for all tickets, and this token is only for some. Approve it."
                )
            question.rule = (await self.service.policy.propose_always(self.by, attention.id)).toml
            question.lines = [
                "Approve it, and add this to the policy?" if question.rule else "The policy allows it now."
            ]
        return question

    async def _members(self) -> list[Attention]:
        others = [await self.service.inbox.attention(other) for other in self.others]
        return [self.attention, *others] if self.attention else []

    async def _first_that_is_open(self) -> Attention | None:
        return next((member for member in await self._members() if member.status == "pending"), None)

    async def _reply(self, attention: Attention) -> Response:
        """Each member of a group is replied to by itself, so one that has closed keeps the reply from no other."""
        members, notice, receipts = await self._members(), Notice(), list[Receipt]()
        refusals: dict[str, BideError] = {}
        for member in members:
            try:
                receipts.append(await self._reply_to(member, notice, is_the_first=not receipts))
            except BideError as error:
                if not (receipts or error.code in _HAS_CLOSED):
                    raise
                refusals[member.id] = error
        if not receipts:
            raise BideError(refusals[attention.id].code, "\n".join(error.message for error in refusals.values()))
        outcomes = [await self._outcome(member, refusals.get(member.id)) for member in members]
        notice.lines, notice.is_as_asked = [*outcomes, *notice.lines, *_remarks(receipts)], not refusals
        if self.is_from_the_inbox:
            return redirect(self.request, await self._next_wait(), self.posted, notice)
        return await self._back_to_the_ticket(receipts[0], notice)

    async def _outcome(self, member: Attention, refusal: BideError | None) -> str:
        now = await self.service.inbox.attention(member.id)
        if refusal and refusal.code not in _HAS_CLOSED:
            return f"Your reply did not reach {member.id}. {refusal.message}"
        if refusal:
            return f"{decided(now) if now.resolution else refusal.message} Your reply came too late for it."
        return decided(now) if now.resolution else f"{member.id} stays open until its executor has started."

    async def _next_wait(self) -> str:
        """It is the one that the page said came next, if that still waits."""
        groups = await waiting(self.request, self.search)
        place = place_of(groups, lambda attention: attention.id == self.posted["next"]) or 0
        return address_of(groups[place], self.search) if groups else link("/", {"search": self.search})

    async def _reply_to(self, attention: Attention, notice: Notice, is_the_first: bool) -> Receipt:
        replies, posted = self.service.replies, self.posted
        sender, note = posted.sender_of_a_reply(self.by), (self.text or "").strip() or None
        if self.do == "answer" and attention.form is not None:
            return await replies.answer(sender, attention.id, read_controls(attention.form, posted))
        if self.do in ("answer", "resume") and posted.body.files:
            # Only a message takes files, and it answers or releases just as well.
            return await self._say()
        if self.do == "answer":
            return await replies.answer(sender, attention.id, {"text": self._required_text("Write your answer.")})
        if self.do == "resume":
            return await replies.release(sender, attention.id, note)
        if self.do in ("reject", "decline"):
            comments, uploads = posted.comments(), posted.body.uploads()
            if attention.kind in ("review", "plan") and attention.status == "pending" and not (comments or uploads):
                self._required_text("Say what should change.")
            return await replies.reject(sender, attention.id, note, comments, uploads)
        if self.do == "always" and is_the_first:
            receipt, always = await self.service.policy.approve_always(sender, attention.id, note)
            notice.lines += ["A rule for it was added to the policy."] if always and always.toml else []
            return receipt
        by_hand = await self.service.inbox.hand_edits(attention)
        if by_hand and fingerprint(by_hand) != posted["hand_edits"]:
            raise BideError("out_of_date", "Its files have been edited by hand. Look at that before you approve.")
        edit = read_edit(attention, posted) if self.do == "approve" else None
        return await replies.approve(sender, attention.id, note, edit, similar=self.do == "similar")

    def _required_text(self, advice: str) -> str:
        if self.text is None:
            raise WrongFields({"message": advice})
        return self.text

    async def _say(self) -> Receipt:
        sender, text = self.posted.sender_of_a_control(self.by), self._required_text("Write a message.")
        uploads = self.posted.body.uploads()
        return await self.service.replies.say(sender, self.ticket, text, self.do == "interrupt", uploads)

    async def _control(self) -> Response:
        replies, posted = self.service.replies, self.posted
        if self.do in ("message", "interrupt"):
            receipt = await self._say()
        elif self.do == "remark":
            text = self._required_text("Write what to add to its history.")
            receipt = await replies.note(posted.sender_of_a_reply(self.by), self.ticket, text)
        elif control := self._as_a_control():
            receipt = await replies.control(posted.sender_of_a_control(self.by), self.ticket, control)
        else:
            raise BideError("invalid_input", "That is not one of this page's buttons. Use one that is.")
        is_as_named = not (receipt.instead or (receipt.text_is_only_noted and self.do in ("message", "interrupt")))
        notice = Notice([_DONE[self.do]] if is_as_named and self.do in _DONE else [])
        notice.lines += _remarks([receipt])
        if self.do == "pause" and not receipt.ticket.repeated:
            notice.for_now = "It is paused."
        return await self._back_to_the_ticket(receipt, notice)

    async def _back_to_the_ticket(self, receipt: Receipt, notice: Notice) -> Response:
        sight = await sight_of(self.request)
        notice.for_now = sight.sentence(receipt.instead) or notice.for_now
        notice.standing = words.standing(sight(receipt.ticket))
        notice.is_as_asked &= not receipt.instead
        return redirect(
            self.request, link(f"/tickets/{receipt.ticket.id}", {"search": self.search}), self.posted, notice
        )


def _remarks(receipts: list[Receipt]) -> list[str]:
    came_twice = all(receipt.ticket.repeated for receipt in receipts)
    return [*[CAME_TWICE] * came_twice, *[ONLY_NOTED] * any(receipt.text_is_only_noted for receipt in receipts)]


@router.post("/attentions/{id}/fork")
async def fork(service: OpenService, request: Request, by: Person, id: str, posted: Form) -> Response:
    made = await service.tickets.fork(id, by, posted.key)
    return redirect(
        request, f"/tickets/{made.id}", posted, Notice(["This is the fork.", *[CAME_TWICE] * made.repeated])
    )
