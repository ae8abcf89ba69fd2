"""When a ticket learns a password, passes it on, forgets it, and asks for it again."""

import json
from collections.abc import Iterable
from itertools import count
from typing import Any

from pydantic_core import to_jsonable_python

from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.masking import (
    SHORTEST,
    Password,
    Secrets,
    for_people,
    mask,
    mask_for,
    mask_spec,
    restore,
    unmask,
)
from orchestrator.lifecycle.state import GateState, TicketState
from schemas.forms import forms
from schemas.tickets import NewTicket
from schemas.values import JsonObject


def remember(ticket: TicketState, passwords: Iterable[tuple[Any, str]]) -> None:
    """Add each value, which comes with the name of its field, to those that the ticket masks."""
    for value, field in passwords:
        text, taken = str(value), {known.field for known in ticket.secrets}
        if value is not None and len(text) >= SHORTEST and all(text != known.text for known in ticket.secrets):
            names = (field if number == 1 else f"{field}_{number}" for number in count(1))
            ticket.secrets += (Password(text, next(name for name in names if name not in taken)),)


def remember_defaults(ticket: TicketState, form: JsonObject | None) -> None:
    """A password field's default is a password too."""
    if form:
        remember(ticket, [(form["properties"][name].get("default"), name) for name in forms.secret_names(form)])


def unmask_answer(ticket: TicketState, form: JsonObject | None, values: JsonObject) -> JsonObject:
    """A person saw the form's defaults and choices masked, so that is how they come back."""
    if not (form and ticket.secrets):
        return values
    restored = dict(values)
    for field in forms.fields(form):
        if field.name in values:
            originals = [option.value for option in field.options] or [field.default]
            restored[field.name] = _the_original(values[field.name], originals, ticket.secrets)
    return restored


def _the_original(typed: Any, originals: list[Any], secrets: Secrets) -> Any:
    if isinstance(typed, list):
        return [_the_original(item, originals, secrets) for item in typed]
    if len(originals) == 1:
        return unmask(typed, originals[0], secrets)
    return next((original for original in originals if mask(original, secrets) == typed), typed)


def in_the_result(ticket: TicketState) -> Secrets:
    # It is read as JSON, since masking would turn a tuple into a list.
    result = to_jsonable_python(ticket.run.work.result) if ticket.run.work and ticket.secrets else None
    return tuple(secret for secret in ticket.secrets if mask(result, (secret,)) != result)


def forget_once_ended(draft: Draft, before: TicketState) -> None:
    """Take the passwords out of a ticket that has ended, and have the store do so in its other rows.

    Programs read the result, so it stays as it is. A password in it is remembered, to keep it from people.
    """
    # A turn that is being cancelled can still print a password, so this waits until it is over.
    # A ticket that had succeeded before this command has been through this, and has only its result's passwords.
    is_already_done = before.outcome == "succeeded" and not before.run.turn
    if not (draft.ticket.secrets and draft.ticket.outcome) or draft.ticket.run.turn or is_already_done:
        return
    # The commands that this one sends to other tickets still hold the ticket as it was.
    ticket = draft.ticket = draft.change.ticket = draft.ticket.editable_copy()
    secrets, work = ticket.secrets, ticket.run.work
    has_succeeded = ticket.outcome == "succeeded"
    ticket.secrets, draft.change.forgotten = in_the_result(ticket) if has_succeeded else (), secrets
    ticket.spec, ticket.state = mask_spec(ticket.spec, secrets), mask(ticket.state, secrets)
    ticket.gate = GateState(cut_off=ticket.gate.cut_off)
    ticket.relatives.findings, ticket.run.first_summary = (), None
    ticket.run.plan, ticket.run.proposal = mask(ticket.run.plan, secrets), None
    draft.update_worktree(comments=())
    ticket.run.work = for_people(work, secrets)
    if has_succeeded and work and ticket.run.work:
        ticket.run.work = ticket.run.work.model_copy(update={"result": work.result})
    # One that has succeeded starts over if it is retried, so it needs only those that it was submitted with.
    given = ticket.spec.model_dump_json() + (ticket.run.plan or "")
    # The mask is looked for without its closing bracket, so that `[field, encoded]` is found as well as `[field]`.
    needed = [field for _, field in secrets if not has_succeeded or mask_for(field)[:-1] in given]
    ticket.forgotten = tuple(dict.fromkeys([*ticket.forgotten, *needed]))


def ask_for_the_forgotten(draft: Draft) -> None:
    """Have a ticket that is being retried ask for its passwords, until it has been given them."""
    ticket = draft.ticket
    if ticket.forgotten and not (ticket.outcome or ticket.pending.signal or ticket.pending.waits):
        fields = {name: {"type": "string", "format": "password"} for name in ticket.forgotten}
        form = {"type": "object", "properties": fields, "required": list(fields)}
        text = "Its passwords were removed when it ended. Give them again, and it goes on from where it was."
        draft.raise_signal("question", text, form=form, cause="password")


def put_back(draft: Draft, values: JsonObject) -> None:
    """Replace the masks that `forget_once_ended` left, and have the store do so in the ticket's other rows."""
    ticket, secrets = draft.ticket, tuple(Password(text, field) for field, text in values.items())
    ticket.spec = NewTicket.model_validate_json(restore(ticket.spec.model_dump_json(), secrets))
    ticket.state = json.loads(restore(json.dumps(ticket.state, ensure_ascii=False), secrets))
    ticket.run.plan = json.loads(restore(json.dumps(ticket.run.plan, ensure_ascii=False), secrets))
    ticket.forgotten, draft.change.restored = (), secrets
