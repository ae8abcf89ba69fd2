"""Shows a question's form as controls that a person can fill in, and reads the answer from them."""

from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widget import Widget
from textual.widgets import Input, Label, OptionList, SelectionList

from orchestrator.ui.cockpit.text_box import TextBox
from orchestrator.ui.display.cards import describe_field
from orchestrator.ui.display.terminal import one_line
from schemas.forms import forms
from schemas.forms.forms import FormField
from schemas.forms.typed import Entry, read_entries
from schemas.text.escapes import as_text
from schemas.values import JsonObject


class Choice(OptionList):
    """A list whose highlighted option is the answer. With no default, none is highlighted until the person picks."""

    def __init__(self, field: FormField) -> None:
        self.offered = field.choices
        numbered = (one_line(f"{number} {option.title}") for number, option in enumerate(self.offered, 1))
        super().__init__(*numbered, compact=True)
        self.highlighted = next(
            (index for index, option in enumerate(self.offered) if option.value == field.to_begin_with), None
        )


class Password(Input):
    def on_paste(self, event: events.Paste) -> None:
        """A secret such as a private key has many lines, of which the usual control would keep only the first."""
        event.prevent_default().stop()
        self.insert_text_at_cursor("\n".join(event.text.splitlines()))


class Form(VerticalGroup):
    def __init__(self, form: JsonObject | None) -> None:
        super().__init__()
        self._form, self._fields = form, forms.fields(form)
        self.controls = [_control(field) for field in self._fields]

    def compose(self) -> ComposeResult:
        for field, control in zip(self._fields, self.controls, strict=True):
            if self._form:
                yield Label(describe_field(field))
            yield control

    def values(self) -> JsonObject:
        """Return the answer that the controls hold, or raise an error if it does not fit the form."""
        return read_entries(self._form, [_entry(control) for control in self.controls])


def _entry(control: Widget) -> Entry:
    if isinstance(control, Input | TextBox):
        return control.value
    if isinstance(control, SelectionList):
        return control.selected
    assert isinstance(control, Choice)
    return [] if control.highlighted is None else [control.highlighted]


def _control(field: FormField) -> Widget:
    if field.type == "array" and field.options:
        chosen = field.to_begin_with if isinstance(field.to_begin_with, list) else ()
        offered = [
            (one_line(option.title), index, option.value in chosen) for index, option in enumerate(field.options)
        ]
        return SelectionList(*offered, compact=True)
    if field.choices:
        return Choice(field)
    if field.secret:
        return Password(password=True, compact=True, select_on_focus=False)
    earlier = "\n".join(field.earlier) if isinstance(field.earlier, list) else as_text(field.earlier)
    placeholder = "" if field.default is None else one_line(as_text(field.default)).plain
    return TextBox("" if field.earlier is None else earlier, placeholder=placeholder)
