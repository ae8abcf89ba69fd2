"""Changes a ticket that has not ended.

Any edit but one of the priority is judged as a new submit would be. The service brings the verdict
along, so that a turn is interrupted only if the policy now wants a person.
"""

from datetime import datetime

from orchestrator.lifecycle.commands import Edit
from orchestrator.lifecycle.draft import Draft, submit_signal
from orchestrator.lifecycle.rules import controls, relatives, verdicts, work
from orchestrator.lifecycle.state import TicketState, Wait
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.forms.forms import MASK
from schemas.signals import Signal, Verdict
from schemas.text.cutting import beginning
from schemas.tickets import NewTicket, TicketEdit
from schemas.values import parse

_JUDGED = {"title", "body", "labels", "executor", "base"}


def edit(draft: Draft, command: Edit) -> None:
    ticket = draft.ticket
    if not _change(draft, command) & _JUDGED:
        return
    signal = submit_signal(ticket)
    if command.judged is None or command.judged[0] != signal:
        message = f"Nothing was done, because ticket {ticket.id} was changed at the same moment. Look, and try again."
        raise BideError("out_of_date", message, remedy="show", ticket=ticket.id)
    _admit(draft, signal, command.judged[1], command.sender.actor)


def signal_to_judge(ticket: TicketState, command: Edit, now: datetime) -> Signal | None:
    """Return the signal whose verdict that edit must bring along, if it needs one."""
    draft = Draft(ticket, now)
    try:
        return submit_signal(draft.ticket) if _change(draft, command) & _JUDGED else None
    except BideError:
        return None  # The transaction says why, unless the edit turns out to be a repeat.


def _change(draft: Draft, command: Edit) -> set[str]:
    """Make the edit, and return the names of the fields that differ."""
    ticket, by, before = draft.ticket, command.sender.actor, draft.ticket.spec
    verdicts.expire_overdue(draft)
    draft.require_open()
    if ticket.run.stage == "accept" and ticket.run.turn:
        message = f"The work of ticket {ticket.id} is being accepted right now, so it is too late to edit it."
        raise BideError("ticket_ended", message, remedy="show", ticket=ticket.id)
    after = _edited(ticket, command.changes)
    changed = {name: value for name, value in after if value != getattr(before, name)}
    if command.changes.base:
        # Naming the same base again takes up a branch that has been made anew.
        changed["base"] = after.base
    if not changed:
        return set()
    text = "\n".join(f"{name}: {_in_words(value)}" for name, value in changed.items())
    draft.log("edited", text, by, changes=changed, before={name: getattr(before, name) for name in changed})
    ticket.spec, draft.change.is_edit = after, True
    if command.restart and "executor" in changed:
        controls.run_again(draft, command.restart, by)
    _update_what_is_pending(draft)
    relatives.change_dependencies(draft, before.after)
    if command.changes.base:
        _retarget(draft, command.changes.base, by)
    if {"title", "body"} & changed.keys():
        _tell_the_executor(draft, "body" in changed, by)
    if "labels" in changed and not ticket.run.accepted_by.is_person:
        # The rule that accepted it saw other labels.
        ticket.run.landing = None
        if ticket.run.stage == "accept":
            _take_the_work_back(draft, by, "its labels were changed")
            work.begin_checking(draft)
    return set(changed)


def _edited(ticket: TicketState, changes: TicketEdit) -> NewTicket:
    spec, where = ticket.spec, f"Ticket {ticket.id}"
    if ticket.secrets and MASK in f"{changes.title}{changes.body}":
        raise BideError("invalid_input", f"{where}: your text has a masked password. Replace {MASK}, or leave it out.")
    labels = {label.casefold(): label for label in spec.labels}
    for label in changes.unlabel:
        if labels.pop(label.casefold(), None) is None:
            has = f"It has: {', '.join(spec.labels)}." if spec.labels else "It has none."
            raise BideError("invalid_input", f"{where} does not have the label {label!r}. {has}")
    for label in changes.label:
        labels.setdefault(label.casefold(), label)
    fields = changes.model_dump(exclude={"label", "unlabel", "not_after"}, exclude_none=True)
    for number in set(changes.not_after) - set(spec.after):
        has = f"It comes after: {', '.join(map(str, spec.after))}." if spec.after else "It has no dependency."
        raise BideError("invalid_input", f"{where} does not come after ticket {number}. {has}")
    for number in set(changes.after) & {*changes.not_after, *spec.on}:
        cause = "is built on that already" if number in spec.on else "cannot both wait for that and not"
        raise BideError("invalid_input", f"{where}: after: {number}: it {cause}. Leave it out.")
    fields["after"] = list({*spec.after, *changes.after} - {*changes.not_after})
    if changes.label or changes.unlabel:
        fields["labels"] = tuple(labels.values())
    return parse(NewTicket, dict(spec) | fields, where)


def _in_words(value: object) -> str:
    return beginning(", ".join(map(str, value)) if isinstance(value, tuple) else str(value), 2000) or "(none)"


def _update_what_is_pending(draft: Draft) -> None:
    """A signal that has yet to be judged, or will be again at a deadline, is judged by the new labels."""
    ticket, pending = draft.ticket, draft.ticket.pending
    labels = {"labels": ticket.spec.labels}
    if pending.signal:
        pending.signal = pending.signal.model_copy(update=labels)
    for wait in pending.waits:
        draft.revise(
            Wait(attention=wait.attention, signal=wait.signal.model_copy(update=labels)), title=ticket.spec.title
        )


def _retarget(draft: Draft, base: str, by: Actor) -> None:
    """Work that has begun stays where it is, and only its own diff lands on the new base."""
    ticket, pending = draft.ticket, draft.ticket.pending
    draft.update_worktree(into=base)
    ticket.spec = ticket.spec.model_copy(update={"start_from": None}) if not ticket.run.worktree else ticket.spec
    if pending.signal and pending.signal.cause == "base":
        pending.signal = None
    for wait in pending.waits:
        if wait.signal.cause == "base":
            draft.close(wait, "withdrawn", by, f"its base is now {base}")
        elif wait.attention.work and wait.attention.work.changes:
            draft.revise(wait, target=ticket.target())


def _tell_the_executor(draft: Draft, has_a_new_body: bool, by: Actor) -> None:
    """A new body sends finished work back, and a new title does not. Neither answers a question or lifts a pause."""
    ticket, pending = draft.ticket, draft.ticket.pending
    if ticket.run.setup is None or ticket.run.is_handed_over or not ticket.reads_inputs():
        return
    text = f"I have edited the ticket. It now reads:\n\n# {ticket.spec.title}\n\n{ticket.spec.body}".strip()
    is_finished = ticket.run.stage != "work" or any(signal.on in ("ready", "plan") for signal in ticket.signals())
    is_finished = is_finished or ticket.waits_for_its_pull_request() or ticket.follows_its_parts()
    if is_finished and not has_a_new_body:
        return
    draft.give_message(text, by)
    if is_finished:
        _take_the_work_back(draft, by, "its body was changed")
        draft.heard_from_a_person()
    if pending.idle and pending.idle.cause == "waiting":
        pending.idle = None


def _take_the_work_back(draft: Draft, by: Actor, why: str) -> None:
    """Finished work is no longer on offer or accepted. Only a pause, or the approval of a submit, stays open."""
    ticket, pending = draft.ticket, draft.ticket.pending
    for wait in pending.waits:
        if wait.attention.on not in ("pause", "submit"):
            draft.close(wait, "withdrawn", by, why)
    draft.cancel_turn(why)
    ticket.run.stage, pending.signal, pending.idle = "work", None, None


def _admit(draft: Draft, signal: Signal, verdict: Verdict, by: Actor) -> None:
    """If a refusal cancelled the ticket, as it does a new one, the edit could never be taken back."""
    ticket, pending = draft.ticket, draft.ticket.pending
    if verdict.word in ("refuse", "stop"):
        reason = f"The rule {verdict.rule!r} refuses such a ticket. {verdict.reason}".strip()
        raise BideError("invalid_input", f"{reason} Ticket {ticket.id} is as it was.")
    if pending.signal and pending.signal.on == "submit":
        pending.signal = None
    for wait in pending.waits:
        if wait.attention.on == "submit":
            draft.close(wait, "withdrawn", by, "the ticket was edited")
        elif wait.attention.on in ("ready", "plan") and verdict.waits:
            # Accepting the work would end the ticket, so its review is opened again only after the approval.
            draft.close(wait, "withdrawn", by, "the edit needs approval first")
            pending.signal = wait.signal
    verdicts.record_verdict(draft, signal, verdict)
    pending.admitted = not verdict.waits
    if verdict.waits:
        draft.cancel_turn(f"{by} edited the ticket, and it needs approval")
        verdicts.wait_for_a_person(draft, signal, verdict)
