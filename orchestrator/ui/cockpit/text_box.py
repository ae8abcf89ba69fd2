"""The control into which a person types. It starts as one line, and grows to hold whatever is typed or pasted."""

from contextlib import suppress
from typing import ClassVar

from textual import events
from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea

from orchestrator.ui.display.programs import edit_text
from schemas.errors import BideError

KEYS = "ctrl+j new line · ctrl+g editor"


class TextBox(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line"), Binding("ctrl+g", "editor")]

    class Entered(Message):
        """The person has pressed Enter."""

    def __init__(self, text: str = "", placeholder: str = "", is_long: bool = False) -> None:
        """In a box for long text, Enter starts a new line."""
        super().__init__(text, compact=True, placeholder=placeholder, highlight_cursor_line=False)
        self.is_long = is_long
        self._given, self._as_loaded = text, self.text

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    @property
    def value(self) -> str:
        """Loading a text makes its line endings all alike, so one that was left alone is returned as it was given."""
        return self._given if self.text == self._as_loaded else self.text

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter" and not self.is_long:
            event.prevent_default().stop()
            self.post_message(self.Entered())

    def action_new_line(self) -> None:
        self.insert("\n")

    def action_editor(self) -> None:
        problem = "This terminal cannot open an editor."
        with suppress(SuspendNotSupported), self.app.suspend():
            # An error must not leave this block, or the cockpit would not get the screen back.
            try:
                self.text, problem = edit_text(self.text), ""
            except BideError as error:
                problem = error.message
        if problem:
            self.notify(problem, severity="warning", markup=False)
        self.move_cursor(self.document.end)
