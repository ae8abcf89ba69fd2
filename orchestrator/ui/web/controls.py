"""The controls of a question's form: how each field is drawn, and how what comes back is read."""

from contextlib import suppress
from datetime import UTC, datetime

from orchestrator.ui.web.posted import Posted
from orchestrator.ui.web.times import read_local_time
from schemas.errors import BideError
from schemas.forms import forms
from schemas.forms.editing import Editable, only_controls
from schemas.forms.typed import as_typed_list, read_cleared, read_entry
from schemas.text.escapes import as_text
from schemas.values import JsonObject

_INPUTS = {"date": "date", "date-time": "datetime-local", "time": "time", "email": "email", "uri": "url"}


class Control:
    """It is named by the position of its field, and a choice is sent as its own position."""

    def __init__(self, form: JsonObject | None, field: forms.FormField, position: int) -> None:
        self._form, self.field = form, field
        self.label = field.title if form else "Answer"
        self.kind = _kind_of(field)
        self.name = f"{'choice' if field.choices else 'secret' if field.secret else 'field'}{position}"
        self.default = Editable(self._default_text(), only_controls)
        defaults = field.default if isinstance(field.default, list) else [field.default]
        self.picked = [str(at) for at, option in enumerate(field.choices) if option.value in defaults]
        self.may_be_empty = field.nullable or (not field.required and field.default is None)

    def _default_text(self) -> str:
        if self.field.default is None or self.field.secret:
            return ""
        if self.kind == "datetime-local":
            with suppress(ValueError, TypeError):
                moment = datetime.fromisoformat(self.field.default).astimezone(UTC)
                return moment.replace(tzinfo=None).isoformat(timespec="seconds" if moment.second else "minutes")
        if self.kind == "textarea" and isinstance(self.field.default, list):
            return as_typed_list(self.field.default)
        return as_text(self.field.default)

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
            return {}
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
    return [Control(form, field, position) for position, field in enumerate(forms.fields(form))]


def read_controls(form: JsonObject | None, posted: Posted) -> JsonObject:
    """Return the answer, or raise one error that has every problem."""
    values: JsonObject = {}
    problems = []
    for control in controls_of(form):
        try:
            values |= control.read(posted)
        except BideError as error:
            problems.append(error.message)
    if problems:
        raise BideError("invalid_answer", "\n".join(problems))
    return values
