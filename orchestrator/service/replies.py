"""Sends replies, messages and controls to the lifecycle, which decides in the transaction whether each one fits."""

from dataclasses import dataclass, replace
from datetime import date

from pydantic import BaseModel

from evaluator.defaults import PERSONAL
from orchestrator.lifecycle import commands
from orchestrator.lifecycle.draft import TURNING_POINTS, Change, NotOpen, OutOfDate
from orchestrator.lifecycle.masking import for_people, unmask
from orchestrator.lifecycle.rules.edits import signal_to_judge
from orchestrator.lifecycle.rules.gate import action_signal
from orchestrator.lifecycle.rules.limits import limits_of_the_tree
from orchestrator.lifecycle.rules.relatives import require_room_for_children
from orchestrator.lifecycle.rules.replies import edited
from orchestrator.lifecycle.state import Proposal, TicketState
from orchestrator.lifecycle.view import view
from orchestrator.project import Project
from orchestrator.restarts import plan_restart
from orchestrator.service.actors import checked_text, digest_of, stored_key
from orchestrator.service.attentions import find_attention, how_it_closed, why_not_open
from schemas import controls, sizes
from schemas.actions import Action
from schemas.actors import Sender
from schemas.attachments import Upload
from schemas.attentions import Attention, split_id
from schemas.comments import QuotedComment, with_comments
from schemas.errors import BideError
from schemas.events import Event
from schemas.forms.typed import plain_answer, read_answer
from schemas.plans import Plan
from schemas.tickets import Ticket, TicketEdit
from schemas.values import JsonObject, parse

_MOST_NEWS = 3


@dataclass(frozen=True)
class Receipt:
    """What came of a reply, a message or a control."""

    ticket: Ticket
    """The ticket afterwards. It is `repeated` if nothing was done, because the sender's key had been used."""
    text_is_only_noted: bool
    """Whether the sender's note or message was kept in history, but will not reach the executor."""
    instead: str = ""
    """What happened, if that is not what the command's name says. A front end shows it in place of its usual words."""


class Replies:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store

    # Replies to one Attention

    async def answer(self, sender: Sender, attention: str, values: JsonObject | BaseModel | date | str) -> Receipt:
        """Fill in a question's form. For a form of one field, text is read as if it had been typed."""
        values = plain_answer(values)
        sizes.check_size(values, "The answer", sizes.TEXT)
        if isinstance(values, str):
            values = read_answer((await find_attention(self._store, attention)).form, [values])
        if not isinstance(values, dict):
            raise BideError("invalid_answer", 'The values must be an object, such as {"text": "yes"}.')
        ticket, number = await self._split(attention)
        return await self._send(ticket, commands.Answer(sender, number, values), f"answer/{ticket}.{number}")

    async def approve(
        self,
        sender: Sender,
        attention: str,
        note: str | None = None,
        edit: JsonObject | None = None,
        similar: bool = False,
    ) -> Receipt:
        sizes.check_size([note, edit], "The reply", sizes.TEXT)
        ticket, number = await self._split(attention)
        state = await self._store.reads.ticket(ticket)
        wait = state.wait(number)
        if wait and wait.attention.action and edit:
            await self._refuse_a_forbidden_edit(state, edited(wait.attention.action, edit, state.secrets))
        if wait and wait.attention.work and state.lands():
            await self._refuse_work_that_cannot_land(state)
        proposal = await self._edited_plan(state, wait.attention, edit) if wait and edit else None
        command = commands.Approve(sender, number, note, edit or {}, similar, proposal)
        return await self._send(ticket, command, f"approve/{ticket}.{number}")

    async def _edited_plan(self, ticket: TicketState, attention: Attention, edit: JsonObject) -> Proposal | None:
        if attention.plan is None or ticket.run.setup is None:
            return None
        config, fields = self._project.config.current(), attention.editable()
        plan = parse(Plan, fields | unmask(edit, fields, ticket.secrets), "The plan", "invalid_answer")
        if ticket.spec.executor in config.limits:
            require_room_for_children(ticket, limits_of_the_tree(ticket, config.limits), len(plan.tickets))
        elsewhere = await self._project.executors_elsewhere()
        return config.proposal_of(plan, ticket.spec, ticket.run.setup.sandboxed, elsewhere)

    async def _refuse_a_forbidden_edit(self, ticket: TicketState, action: Action) -> None:
        """The gate would refuse the edit later anyway. Saying so now leaves the Attention open for another try."""
        verdict = await self._project.policy.judge(action_signal(ticket, action))
        if verdict.word in ("refuse", "stop"):
            reason = for_people(verdict.reason, ticket.secrets)
            raise BideError(
                "invalid_answer",
                f"The rule {verdict.rule!r} refuses that edit. {reason} Edit it differently, or reject it.",
            )

    async def _refuse_work_that_cannot_land(self, ticket: TicketState) -> None:
        from orchestrator.service.reviews import obstacle  # It needs git, which is slow to import.

        if reason := await obstacle(self._project, ticket):
            raise BideError("workspace_error", f"{reason} The review stays open.")

    async def reject(
        self,
        sender: Sender,
        attention: str,
        note: str | None = None,
        comments: tuple[QuotedComment, ...] = (),
        uploads: tuple[Upload, ...] = (),
    ) -> Receipt:
        sizes.check_size(with_comments(note, comments), "The note", sizes.TEXT)
        ticket, number = await self._split(attention)
        if comments:
            from orchestrator.service.reviews import quote  # It needs git, which is slow to import.

            state = await self._store.reads.ticket(ticket)
            wait = state.wait(number)
            if wait and wait.attention.work and wait.attention.work.changes:
                comments = await quote(self._project, state, wait.attention.work.changes, comments)
        return await self._send(
            ticket, commands.Reject(sender, number, note, comments, uploads), f"reject/{ticket}.{number}"
        )

    async def release(self, sender: Sender, attention: str, note: str | None = None) -> Receipt:
        """Resume a ticket from its card. The note goes to the executor."""
        sizes.check_size(note, "The note", sizes.TEXT)
        ticket, number = await self._split(attention)
        return await self._send(ticket, commands.Release(sender, number, note), f"release/{ticket}.{number}")

    async def _split(self, attention: str) -> tuple[int, int]:
        ticket, number = split_id(str(attention))
        if number is None:
            raise await why_not_open(self._store, ticket, None)
        return ticket, number

    # Messages and controls

    async def say(
        self, sender: Sender, ticket: int, text: str, now: bool = False, uploads: tuple[Upload, ...] = ()
    ) -> Receipt:
        command = commands.Say(sender, checked_text(text, "The message"), now, uploads)
        return await self._send(ticket, command, f"say/{ticket}")

    async def note(self, sender: Sender, ticket: int, text: str) -> Receipt:
        return await self._send(ticket, commands.Note(sender, checked_text(text, "The note")), f"note/{ticket}")

    async def control(self, sender: Sender, ticket: int, control: controls.Control) -> Receipt:
        command: commands.FromAPerson
        match control:
            case controls.Pause():
                command = commands.Pause(sender, PERSONAL["pause"])
            case controls.Resume():
                command = commands.Resume(sender)
            case controls.Stop():
                command = commands.Stop(sender, PERSONAL["stop"])
            case controls.Check():
                command = commands.Recheck(sender)
            case controls.Retry(say=say, fresh=fresh, executor=executor):
                message = None if say is None else checked_text(say, "The message")
                restart = await plan_restart(self._project, ticket, fresh, executor, is_a_follow_up=say is not None)
                command = commands.Retry(sender, restart, message)
            case _:
                assert isinstance(control, controls.Undo)
                return Receipt(await self._undo(sender, ticket), text_is_only_noted=False)
        return await self._send(ticket, command, f"{control.name}/{ticket}")

    async def side_effects(self, control: controls.Control, ticket: int) -> list[str]:
        """Return what a person should know about this control on this ticket, beyond the control's own warning."""
        children = await self._store.reads.children(ticket) if isinstance(control, controls.Retry) else []
        failed = [str(it.id) for it in children if it.outcome in ("failed", "cancelled") and not it.relatives.check]
        return [f"These children did not succeed, and can be retried too: {', '.join(failed)}"] if failed else []

    async def _undo(self, sender: Sender, ticket: int) -> Ticket:
        from orchestrator.landing.undo import plan_undo  # It needs git, which is slow to import.

        sender.actor.require_person()
        reads = self._store.reads
        state, key = await reads.ticket(ticket), stored_key(f"undo/{ticket}", sender.key)
        if not self._store.queue.is_here(state.run.host):
            raise BideError("invalid_input", f"Ticket {ticket} was merged on {state.run.host}. Undo it there.")
        if key and (known := await reads.ticket_with_key(key)):
            return view(await reads.ticket(known), repeated=True)
        change = await self._store.undo(
            ticket, await plan_undo(self._project.folders, state, Sender(sender.actor)), key
        )
        return view(change.ticket, repeated=change.is_repeat)

    async def edit(self, sender: Sender, ticket: int, fields: JsonObject) -> Receipt:
        """`fields` are those of a `TicketEdit`."""
        sender.actor.require_person()
        sizes.check_size(fields, "The edit", sizes.TEXT)
        changes, state = parse(TicketEdit, fields, f"Ticket {ticket}"), await self._store.reads.ticket(ticket)
        if changes == TicketEdit():
            raise BideError("invalid_input", f"Say what to change: {', '.join(TicketEdit.model_fields)}.")
        if changes.base and self._store.queue.is_here(state.run.host):
            from orchestrator.landing.bases import Bases  # It needs git, which is slow to import.

            named = await Bases(self._project, False).named(state.spec.repo, changes.base, f"Ticket {ticket}")
            if "start_from" in named:
                advice = f"Only a new ticket can start from a remote's branch. Name {named['base']}."
                raise BideError("invalid_input", f"Ticket {ticket}: base: {advice}")
        command = commands.Edit(sender, changes)
        if changes.executor:
            restart = await plan_restart(self._project, ticket, executor=changes.executor)
            command = commands.Edit(sender, changes.model_copy(update={"executor": restart.executor}), restart)
        if signal := signal_to_judge(state, command, self._project.clock()):
            command = replace(command, judged=(signal, await self._project.policy.judge(signal)))
        return await self._send(ticket, command, f"edit/{ticket}")

    async def has_applied(self, key: str) -> bool:
        """Say whether any command came with that key, or any ticket with its digest in its own key."""
        return await self._store.reads.has_a_key_with(digest_of(key))

    async def _send(self, ticket: int, command: commands.FromAPerson, scope: str) -> Receipt:
        sender, key = command.sender, stored_key(scope, command.sender.key)
        try:
            change = await self._store.apply(ticket, command, key)
        except NotOpen as closed:
            raise await why_not_open(self._store, ticket, closed.attention) from None
        except OutOfDate:
            raise await self._why_out_of_date(ticket, sender.seen or 0) from None
        shown = view(change.ticket, repeated=change.is_repeat)
        return Receipt(shown, change.text_is_only_noted, _instead(command, change, shown))

    async def _why_out_of_date(self, ticket: int, seen: int) -> BideError:
        events = await self._store.reads.history(ticket, max(seen, 0), TURNING_POINTS)
        news = [await self._as_news(event) for event in events[-_MOST_NEWS:]]
        opening = f"Nothing was done, because ticket {ticket} has changed since you saw it."
        message = "\n".join([opening, *news, "Look at it, and try again if that still makes sense."])
        return BideError(
            "out_of_date", message, remedy="show", ticket=ticket, seen=events[-1].number if events else None
        )

    async def _as_news(self, event: Event) -> str:
        if event.type == "asked":
            return f"{event.attention} ({event.data['kind']}) has opened: {event.text.strip():.300}"
        if event.type == "ended":
            return f"The ticket has ended ({event.data['outcome']})."
        if event.type == "edited":
            return f"The ticket was edited by {event.by}: {event.text:.300}"
        if event.type == "retried" or event.attention is None:
            return f"The ticket was retried by {event.by}."
        return await how_it_closed(self._store, await find_attention(self._store, event.attention))


def _instead(command: commands.FromAPerson, change: Change, ticket: Ticket) -> str:
    state = change.ticket
    if change.is_repeat:
        return ""
    match command:
        case commands.Pause() if not change.opened:
            return "It was not paused, because it waits for a reply already. That wait now has no deadline."
        case commands.Say(now=True) if not (state.run.turn and state.run.turn.cancelled):
            sent = "" if change.text_is_only_noted else " Your message was sent."
            return f"No turn was interrupted.{sent}"
        case commands.Retry() | commands.Resume() | commands.Release() if ticket.phase == "idle":
            return f"It does not run yet, because it waits for {ticket.waiting_for}."
        case commands.Retry() if state.pending.waits or state.relatives.failed_after:
            return "It does not run yet, because it still needs a reply."
        case commands.Resume() | commands.Release() if state.outcome:
            return "It has ended."
    return ""
