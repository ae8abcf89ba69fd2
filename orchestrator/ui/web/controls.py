"""The controls of a card, for an answer or an edit: how each is drawn, and how what comes back is read."""

from contextlib import suppress
from datetime import UTC, datetime

from orchestrator.ui.web.posted import Posted
from orchestrator.ui.web.times import read_local_time
from schemas.attentions import Attention
from schemas.errors import BideError
from schemas.forms import forms
from schemas.forms.editing import Editable, editable, edits, only_controls
from schemas.forms.typed import as_typed_list, read_cleared, read_entry
from schemas.text.escapes import as_text
from schemas.values import JsonObject

_INPUTS = {"date": "date", "date-time": "datetime-local", "time": "time", "email": "email", "uri": "url"}


class Control:
    """It is named by the position of its field, and a choice is sent as its own position."""

    def __init__(self, form: JsonObject | None, field: forms.FormField, position: int) -> None:
        self._form, self.field, self.label = form, field, field.title
        self.kind = _kind_of(field)
        self.name = f"{'choice' if field.choices else 'secret' if field.secret else 'field'}{position}"
        self.default = Editable(self._default_text(), only_controls)
        defaults = field.to_begin_with if isinstance(field.to_begin_with, list) else [field.to_begin_with]
        self.picked = [str(at) for at, option in enumerate(field.choices) if option.value in defaults]
        self.may_be_empty = field.nullable or (not field.required and field.default is None)

    def _default_text(self) -> str:
        value = self.field.to_begin_with
        if value is None or self.field.secret:
            return ""
        if self.kind == "datetime-local":
            with suppress(ValueError, TypeError):
                moment = datetime.fromisoformat(value).astimezone(UTC)
                return moment.replace(tzinfo=None).isoformat(timespec="seconds" if moment.second else "minutes")
        if self.kind == "textarea" and isinstance(value, list):
            return as_typed_list(value)
        return as_text(value)

    def is_changed(self, posted: Posted) -> bool:
        if self.field.choices:
            return [it for it in posted.lists.get(self.name, []) if it] != self.picked
        typed = posted.get(self.name, self.default.shown)
        if self.kind == "datetime-local" and typed and self.default.shown:
            with suppress(ValueError):
                return read_local_time(typed, posted["zone"]) != read_local_time(self.default.shown, "UTC")
        return typed != self.default.shown

    def lost_its_password(self, posted: Posted) -> bool:
        """A password is never put into a page, so after a refusal it has to be typed again."""
        return self.field.secret and bool(posted[self.name] or posted[f"had-{self.name}"])

    def read(self, posted: Posted) -> JsonObject:
        """Return the field's value under its name. A refusal calls the field by its label."""
        try:
            return self._read(posted)
        except BideError as error:
            raise error.reworded(self.label + error.message.removeprefix(self.field.name)) from None

    def _read(self, posted: Posted) -> JsonObject:
        field, typed = self.field, posted[self.name]
        if self.lost_its_password(posted) and not typed and not posted[f"without-{self.name}"]:
            raise BideError("invalid_answer", f"{field.name} was not kept. Type it again.")
        was_prefilled = bool(self.default.shown or self.picked)
        if was_prefilled and not self.is_changed(posted):
            return {} if field.earlier is None else {field.name: field.earlier}
        if was_prefilled and not typed.strip() and self.kind != "checkbox":
            return read_cleared(self._form, field)
        if field.choices:
            picked = [at for at in range(len(field.choices)) if str(at) in posted.lists.get(self.name, [])]
            return read_entry(self._form, field, picked)
        if self.kind == "datetime-local" and typed:
            try:
                typed = read_local_time(typed, posted["zone"]).isoformat()
            except ValueError as error:
                raise BideError("invalid_answer", f"{field.name}: {error}") from None
        return read_entry(self._form, field, self.default.read(typed))


def _kind_of(field: forms.FormField) -> str:
    """A number gets a plain box, because a browser's own would turn `1,5` into 15."""
    if field.choices:
        return "checkbox" if field.type == "array" else "radio"
    if field.secret:
        return "password"
    if field.type == "array":
        return "textarea"
    return _INPUTS.get(field.format or "", "textarea") if field.type == "string" else "text"


def controls_of(form: JsonObject | None) -> list[Control]:
    """A question with no form has none, since it is answered in the composer."""
    return [Control(form, field, position) for position, field in enumerate(forms.fields(form))] if form else []


class WrongFields(BideError):
    """A refusal that belongs beside some of a page's controls."""

    def __init__(self, problems: dict[str, str]) -> None:
        """`problems` has a sentence for the name of each control that is wrong."""
        super().__init__("invalid_answer", "\n".join(problems.values()))
        self.problems = problems


def read_controls(form: JsonObject, posted: Posted) -> JsonObject:
    """Return the answer, or raise one error that has every problem."""
    values: JsonObject = {}
    problems = {}
    for control in controls_of(form):
        try:
            values |= control.read(posted)
        except BideError as error:
            problems[control.name] = error.message
    if problems:
        raise WrongFields(problems)
    return values


def editable_parts(attention: Attention) -> JsonObject:
    """Return what can be edited before an approval, each part by its label."""
    if attention.plan is None:
        return attention.editable()
    parts = {"The plan": attention.plan.text}
    for ticket in attention.plan.tickets:
        parts |= {f"Title of {ticket.key}": ticket.title, f"Body of {ticket.key}": ticket.body}
    return parts


def typed_parts(attention: Attention, posted: Posted) -> dict[str, str]:
    """Return the text of those parts that the person has changed."""
    shown = editable(editable_parts(attention))
    typed = {name: posted.get(f"argument{position}", text) for position, (name, text) in enumerate(shown.items())}
    return {name: text for name, text in typed.items() if text != shown[name]}


def read_edit(attention: Attention, posted: Posted) -> JsonObject | None:
    parts, typed = editable_parts(attention), typed_parts(attention, posted)
    if attention.plan is None or not typed:
        return edits(parts, typed) or None
    parts |= {name: Editable(parts[name]).read(text) for name, text in typed.items()}
    tickets = [
        ticket.model_dump(mode="json")
        | {"title": parts[f"Title of {ticket.key}"], "body": parts[f"Body of {ticket.key}"]}
        for ticket in attention.plan.tickets
    ]
    edit = {"text": parts["The plan"], "tickets": tickets}
    return {name: value for name, value in edit.items() if value != attention.editable()[name]}
