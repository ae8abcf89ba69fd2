"""A person's reply to one Attention: an answer, an approval, a rejection or a release."""

import json
from typing import Any

from orchestrator.lifecycle.commands import Answer, Approve, Reject, Release
from orchestrator.lifecycle.draft import Draft, NotOpen
from orchestrator.lifecycle.masking import Secrets, mask_for, unmask
from orchestrator.lifecycle.reply_table import replies_that_pass_a_note_on, row_for
from orchestrator.lifecycle.rules import messages, passwords, plans, verdicts
from orchestrator.lifecycle.state import Wait
from schemas.actions import Action, describe_similar
from schemas.attentions import Attention, Reply
from schemas.comments import Comment, with_comments
from schemas.errors import BideError, suggest
from schemas.forms import forms
from schemas.inputs import Decision
from schemas.values import JsonObject

_JSON_TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}


def answer(draft: Draft, command: Answer) -> None:
    wait, by = _take_up(draft, command.attention), command.sender.actor
    attention = wait.attention
    _require_fit(attention, "answer", "an answer")
    values = forms.fill(attention.form, passwords.unmask_answer(draft.ticket, attention.form, command.values))
    hidden = [name for name in forms.secret_names(attention.form) if values.get(name) is not None]
    passwords.remember(draft.ticket, [(values[name], name) for name in hidden])
    shown = values | {name: mask_for(name) for name in hidden}
    draft.close(wait, "answered", by, json.dumps(shown, ensure_ascii=False), values=shown)
    if wait.signal.cause == "password":
        passwords.put_back(draft, values)
    else:
        verdicts.give_answer(draft, attention.form, attention.id, values)


def release(draft: Draft, command: Release) -> None:
    wait = _take_up(draft, command.attention)
    _require_fit(wait.attention, "resume", "being resumed")
    messages.release(draft, [wait], command.note or "", command.sender.actor)


def approve(draft: Draft, command: Approve) -> None:
    wait, by, note = _take_up(draft, command.attention), command.sender.actor, command.note or ""
    attention = wait.attention
    _require_fit(attention, "approve", "an approval")
    if command.similar:
        _check_similar(attention, command)
    if command.edit and not (attention.action or command.proposal):
        raise BideError("invalid_answer", f"{attention.id} has no arguments to edit. Reply without an edit.")
    _record_fate_of_note(draft, attention, "approve", note)
    if attention.action:
        _approve_action(draft, wait, edited(attention.action, command.edit, draft.ticket.secrets), command)
        return
    if attention.plan:
        draft.ticket.run.proposal = command.proposal or draft.ticket.run.proposal
        draft.close(wait, "approved", by, note, edit=command.edit)
        plans.approve(draft, attention.id, command.note)
        return
    draft.close(wait, "approved", by, note)
    if note and attention.on == "submit":
        draft.give_message(note, by)
    verdicts.proceed(draft, wait.signal, attention, by)


def _approve_action(draft: Draft, wait: Wait, approved: Action, command: Approve) -> None:
    attention, by, gate = wait.attention, command.sender.actor, draft.ticket.gate
    draft.close(wait, "approved", by, command.note or "", edit=command.edit)
    if command.similar:
        gate.similar = tuple(dict.fromkeys([*gate.similar, *attention.similar]))
        draft.log("noted", f"Allowed for the rest of the ticket: {describe_similar(attention.similar)}", by)
    verdicts.grant(draft, attention, approved, by, command.note)


def _check_similar(attention: Attention, command: Approve) -> None:
    if command.edit:
        raise BideError("invalid_answer", "An edited action cannot also allow similar ones. Choose one or the other.")
    if not attention.action:
        raise BideError("invalid_answer", f"{attention.id} is not about an action, so nothing is similar. Approve it.")
    if not attention.similar:
        cause = f"{attention.rule!r} holds it"
        if attention.rule in ("default", "defaults.action"):
            cause = "that is only for a plain command that cannot be given any code or file, a host, or an MCP tool"
        raise BideError("invalid_answer", f"{attention.id} cannot allow similar actions: {cause}. Approve it alone.")


def reject(draft: Draft, command: Reject) -> None:
    wait, by = _take_up(draft, command.attention), command.sender.actor
    attention, note = wait.attention, with_comments(command.note, command.comments)
    if command.comments and not (attention.work and attention.work.changes):
        raise BideError("invalid_answer", f"{attention.id} has no diff to comment on. Put your comments in the note.")
    reply: Reply = "decline" if attention.kind == "question" else "reject"
    _require_fit(attention, reply, "a rejection")
    _record_fate_of_note(draft, attention, reply, note)
    attached = draft.attach(command.uploads)
    files: JsonObject = {"attachments": attached} if attached else {}
    draft.close(wait, "rejected", by, note or "", **files)
    if attached and reply in replies_that_pass_a_note_on(draft.ticket, attention):
        draft.give_message("", by, attached)
    if command.comments:
        draft.update_worktree(comments=command.comments)
    reason = note or f"Rejected by {by}."
    if attention.action:
        verdicts.remember_rejection(draft, attention.action, reason)
    if attention.action or attention.kind in ("review", "plan"):
        comments = [Comment(**comment.model_dump(exclude={"code"})) for comment in command.comments]
        decision = Decision(
            attention=attention.id, approved=False, note=note, action=attention.action, comments=comments
        )
        verdicts.give_decision(draft, decision.model_copy(update={"plan": attention.plan and attention.plan.text}))
    else:
        verdicts.refuse(draft, wait.signal, attention, by, reason)


def edited(action: Action, edit: JsonObject, secrets: Secrets) -> Action:
    """Return the action with some of its arguments replaced. Each must keep its JSON type."""
    edit = unmask(edit, action.args, secrets)
    for name, value in edit.items():
        if name not in action.args:
            raise BideError("invalid_answer", f"The action has no argument {name!r}. {suggest(name, action.args)}")
        expected = _json_type(action.args[name])
        if _json_type(value) != expected:
            raise BideError("invalid_answer", f"{name} must stay {expected}, and {value!r:.80} is not. Edit it again.")
    return action.model_copy(update={"args": action.args | edit})


def _json_type(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "null")


def _take_up(draft: Draft, number: int) -> Wait:
    """Return the wait that a reply names, if it can still take one."""
    wait = draft.ticket.wait(number)
    if wait is None:
        raise NotOpen(number)
    if verdicts.is_overdue(wait.attention, draft.now):
        raise expired(wait.attention)
    draft.heard_from_a_person()
    return wait


def expired(attention: Attention) -> BideError:
    """Return the refusal for a reply that came after the Attention's deadline."""
    assert attention.deadline is not None
    message = f"{attention.id} expired at {attention.deadline.astimezone():%Y-%m-%d %H:%M:%S}."
    if attention.on_timeout == "refuse":
        message += f" By the rule {attention.rule}, that counts as a rejection."
        return BideError("expired", message, remedy="show", ticket=attention.ticket)
    return BideError(
        "expired", f"{message} Resume the ticket to let it ask afresh.", remedy="resume", ticket=attention.ticket
    )


def _require_fit(attention: Attention, reply: Reply, in_words: str) -> None:
    if reply not in row_for(attention).replies:
        message = f"{attention.id} ({attention.kind}) does not take {in_words}."
        raise BideError("invalid_answer", message, remedy="reply", attention=attention.id)


def _record_fate_of_note(draft: Draft, attention: Attention, reply: Reply, note: str | None) -> None:
    """The sender is told if the executor will not get their note."""
    if note and reply not in replies_that_pass_a_note_on(draft.ticket, attention):
        draft.change.text_is_only_noted = True
