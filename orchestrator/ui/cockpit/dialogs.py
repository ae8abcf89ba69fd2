"""The dialogs that open over the cockpit: one for typing text, one for confirming, and one for reading."""

from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Label, RichLog, TextArea

from orchestrator.ui.display.terminal import one_line, plain
from schemas.errors import BideError

Submit = Callable[[dict[str, str]], Awaitable[object]]


class Prompt(ModalScreen[None]):
    """Asks for some text and hands it to `submit`. If that refuses it, the dialog stays open and shows why.

    `fields` has the initial text of each field, by its label. Text with a line break gets a box of several lines, and
    a lone line break asks for an empty box.
    """

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss"), ("ctrl+s", "send")]

    def __init__(self, title: str, fields: dict[str, str], submit: Submit) -> None:
        super().__init__()
        self._heading, self._submit, self._is_sent = title, submit, False
        self._controls = {name: _control(text) for name, text in fields.items()}

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False) as box:
            box.border_title = one_line(self._heading)
            has_text_area = any(isinstance(control, TextArea) for control in self._controls.values())
            box.border_subtitle = f"{'ctrl+s' if has_text_area else 'enter'} sends · esc gives up"
            for name, control in self._controls.items():
                yield Label(plain(name, "cyan"))
                yield control
            yield Label(id="refusal")

    def on_mount(self) -> None:
        self.set_focus(next(iter(self._controls.values()), None))

    async def on_input_submitted(self) -> None:
        await self.action_send()

    async def action_send(self) -> None:
        if self._is_sent:
            return
        try:
            await self._submit({name: _text_of(control) for name, control in self._controls.items()})
        except BideError as error:
            self.query_one("#refusal", Label).update(plain(error.message, "bold red"))
        else:
            self._is_sent = True
            self.dismiss()


def _control(text: str) -> TextArea | Input:
    if "\n" in text:
        return TextArea("" if text == "\n" else text, compact=True)
    return Input(text, compact=True, select_on_focus=False)


def _text_of(control: TextArea | Input) -> str:
    return control.text if isinstance(control, TextArea) else control.value


class Confirm(Prompt):
    """Asks for a yes or a no, and calls `submit` on a yes."""

    BINDINGS: ClassVar[list[BindingType]] = [("y", "send"), ("n", "dismiss")]

    def __init__(self, title: str, text: str, submit: Submit) -> None:
        super().__init__(title, {}, submit)
        self._text = text

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = one_line(self._heading), "y does it · n gives up"
            yield Label(plain(self._text))
            yield Label(id="refusal")


class Page(ModalScreen[None]):
    """Shows text that can be scrolled, such as a diff or a ticket's history."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape,q,question_mark,d,h,T", "dismiss")]

    def __init__(self, title: str, lines: Iterable[Text], from_the_end: bool = False) -> None:
        super().__init__()
        self._lines, self._page = lines, RichLog(wrap=True, min_width=20, auto_scroll=from_the_end)
        self._page.border_title, self._page.border_subtitle = one_line(title), "esc closes"

    def compose(self) -> ComposeResult:
        yield self._page

    def on_mount(self) -> None:
        self._page.write(Text("\n").join(self._lines))
