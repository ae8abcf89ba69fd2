"""A person's reply to one Attention."""

import json
from typing import Any

from orchestrator.lifecycle import messages, verdicts
from orchestrator.lifecycle.commands import Answer, Approve, Reject
from orchestrator.lifecycle.draft import Draft, NotOpen
from orchestrator.lifecycle.masking import SHORTEST
from orchestrator.lifecycle.record import Wait
from schemas import forms
from schemas.actions import Action, describe_similar
from schemas.attentions import Attention
from schemas.errors import BideError, suggest
from schemas.inputs import Decision
from schemas.values import JsonObject

_RELEASED_BY_ANY_REPLY = ("blocked", "failed", "delivery")


def answer(draft: Draft, command: Answer) -> None:
    wait = _open(draft, command.attention)
    if wait.attention.kind in _RELEASED_BY_ANY_REPLY:
        text = forms.fill(None, command.values)["text"] if command.values else ""
        messages.release(draft, [wait], text, command.by)
        return
    if wait.attention.kind != "question":
        raise _wrong_reply(wait.attention, "an answer")
    form = wait.attention.form
    values = forms.fill(form, command.values)
    hidden = [name for name in forms.secret_names(form) if name in values]
    draft.ticket.secrets += tuple(values[name] for name in hidden if len(str(values[name])) >= SHORTEST)
    shown = values | dict.fromkeys(hidden, forms.MASK)
    draft.close(wait, "answered", command.by, json.dumps(shown, ensure_ascii=False), values=shown)
    verdicts.answer(draft, form, wait.attention.id, values)


def approve(draft: Draft, command: Approve) -> None:
    wait = _open(draft, command.attention)
    attention = wait.attention
    if attention.kind == "question":
        raise _wrong_reply(attention, "an approval")
    if command.similar:
        _check_similar(attention, command)
    if attention.action:
        approved = edited(attention.action, command.edit)
        draft.close(wait, "approved", command.by, command.note or "", edit=command.edit)
        if command.similar:
            draft.ticket.similar = tuple(dict.fromkeys([*draft.ticket.similar, *attention.similar]))
            draft.log("noted", f"Allowed for the rest of the ticket: {describe_similar(attention.similar)}", command.by)
        verdicts.grant(draft, attention, approved, command.by, command.note)
    elif command.edit:
        raise BideError("invalid_answer", f"{attention.id} has no arguments to edit. Reply without an edit.")
    elif attention.kind in _RELEASED_BY_ANY_REPLY:
        messages.release(draft, [wait], command.note or "", command.by)
    else:
        draft.close(wait, "approved", command.by, command.note or "")
        verdicts.proceed(draft, wait.signal, attention, command.by)


def _check_similar(attention: Attention, command: Approve) -> None:
    if command.edit:
        raise BideError("invalid_answer", "An edited action cannot also allow similar ones. Choose one or the other.")
    if not attention.action:
        raise BideError("invalid_answer", f"{attention.id} is not about an action, so nothing is similar. Approve it.")
    if not attention.similar:
        cause = f"{attention.rule!r} holds it"
        if attention.rule in ("default", "defaults.action"):
            cause = "that is only for a plain command that cannot be given any code or file, or for a host"
        raise BideError("invalid_answer", f"{attention.id} cannot allow similar actions: {cause}. Approve it alone.")


def reject(draft: Draft, command: Reject) -> None:
    wait = _open(draft, command.attention)
    attention, note = wait.attention, command.note
    if attention.kind in _RELEASED_BY_ANY_REPLY:
        raise _wrong_reply(attention, "a rejection")
    draft.close(wait, "rejected", command.by, note or "")
    reason = note or f"Rejected by {command.by}."
    if attention.action:
        draft.ticket.rejected = {**draft.ticket.rejected, attention.action.digest(): reason}
    if attention.action or attention.kind == "review":
        verdicts.tell(draft, Decision(attention=attention.id, approved=False, note=note, action=attention.action))
    else:
        verdicts.refuse(draft, wait.signal, attention, command.by, reason)


def edited(action: Action, edit: JsonObject) -> Action:
    for name, value in edit.items():
        if name not in action.args:
            raise BideError("invalid_answer", f"The action has no argument {name!r}. {suggest(name, action.args)}")
        if _json_type(value) != (expected := _json_type(action.args[name])):
            raise BideError("invalid_answer", f"{name} must stay {expected}, and {value!r:.80} is not. Edit it again.")
    return action.model_copy(update={"args": action.args | edit})


def _json_type(value: Any) -> str:
    names = {
        bool: "a boolean",
        int: "a number",
        float: "a number",
        str: "text",
        list: "a list",
        dict: "an object",
    }
    return names.get(type(value), "null")


def _open(draft: Draft, number: int) -> Wait:
    wait = draft.ticket.wait(number)
    if wait is None:
        raise NotOpen
    draft.heard_from_a_person()
    return wait


def _wrong_reply(attention: Attention, reply: str) -> BideError:
    commands = " or ".join(f"`{command}`" for command in attention.reply_commands())
    return BideError("invalid_answer", f"{attention.id} ({attention.kind}) does not take {reply}. Use {commands}.")
