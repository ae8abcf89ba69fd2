"""When a ticket learns a password, passes it on, and forgets it."""

from typing import Any

from pydantic_core import to_jsonable_python

from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.masking import SHORTEST, Secrets, mask, mask_model, mask_spec, unmask
from orchestrator.lifecycle.state import GateState, TicketState
from schemas import forms
from schemas.values import JsonObject


def remember(ticket: TicketState, passwords: list[Any] | Secrets) -> None:
    texts = [str(password) for password in passwords if password is not None]
    ticket.secrets = tuple(dict.fromkeys([*ticket.secrets, *(text for text in texts if len(text) >= SHORTEST)]))


def remember_defaults(ticket: TicketState, form: JsonObject | None) -> None:
    """A password field's default is a password too."""
    if form:
        remember(ticket, [form["properties"][name].get("default") for name in forms.secret_names(form)])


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


def forget(draft: Draft) -> None:
    """Take the passwords out of a ticket that has succeeded, and have the store do so in its other rows.

    Programs read the result, so it stays as it is. A password in it is remembered, to keep it from people.
    """
    # The commands that this one sends to other tickets still hold the ticket as it was.
    ticket = draft.ticket = draft.change.ticket = draft.ticket.editable_copy()
    secrets, work = ticket.secrets, ticket.run.work
    ticket.secrets, draft.change.forgotten = in_the_result(ticket), secrets
    ticket.spec, ticket.state = mask_spec(ticket.spec, secrets), mask(ticket.state, secrets)
    ticket.gate = GateState(cut_off=ticket.gate.cut_off)
    ticket.relatives.findings, ticket.run.first_summary = (), None
    draft.update_worktree(comments=())
    if work:
        ticket.run.work = mask_model(work, secrets).model_copy(update={"result": work.result})
