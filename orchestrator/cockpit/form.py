"""A question's form, as controls."""

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widget import Widget
from textual.widgets import Input, Label, OptionList, SelectionList

from orchestrator.display.cards import describe_field
from orchestrator.display.terminal import one_line
from orchestrator.display.views import as_text
from schemas import forms
from schemas.forms import FormField
from schemas.typed import read_value
from schemas.values import JsonObject


class Choice(OptionList):
    """The highlighted option is the answer. With no default, none is until the person picks one."""

    def __init__(self, field: FormField) -> None:
        self.offered = field.choices
        numbered = (one_line(f"{number} {option.title}") for number, option in enumerate(self.offered, 1))
        super().__init__(*numbered, compact=True)
        self.highlighted = next((i for i, option in enumerate(self.offered) if option.value == field.default), None)


class Form(VerticalGroup):
    def __init__(self, form: JsonObject | None) -> None:
        super().__init__()
        self._form, self._fields = form, forms.fields(form)
        self.controls = [_control(field) for field in self._fields]

    def compose(self) -> ComposeResult:
        for field, control in zip(self._fields, self.controls, strict=True):
            yield from [Label(describe_field(field))] if self._form else []
            yield control

    def values(self) -> JsonObject:
        values = {}
        for field, control in zip(self._fields, self.controls, strict=True):
            if isinstance(control, Input) and control.value.strip():
                values[field.name] = read_value(field, control.value)
            elif isinstance(control, Choice) and control.highlighted is not None:
                values[field.name] = control.offered[control.highlighted].value
            elif isinstance(control, SelectionList) and (control.selected or field.required or field.default):
                values[field.name] = [field.options[index].value for index in sorted(control.selected)]
        return values


def _control(field: FormField) -> Widget:
    if field.type == "array":
        chosen = field.default if isinstance(field.default, list) else ()
        offered = [(one_line(option.title), i, option.value in chosen) for i, option in enumerate(field.options)]
        return SelectionList(*offered, compact=True)
    if field.choices:
        return Choice(field)
    hint = "" if field.default is None or field.secret else one_line(as_text(field.default)).plain
    return Input(placeholder=hint, password=field.secret, compact=True, select_on_focus=False)
