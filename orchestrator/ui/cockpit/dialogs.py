"""The dialogs that open over the cockpit: one for typing text, one for confirming, and one for reading."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Label, RichLog

from orchestrator.ui.cockpit.text_box import KEYS, TextBox
from orchestrator.ui.display.terminal import one_line, plain
from schemas.errors import BideError

Submit = Callable[[dict[str, str]], Awaitable[object]]


class Prompt(ModalScreen[None]):
    """Asks for some text and hands it to `submit`. If that refuses it, the dialog stays open and shows why.

    `fields` has the initial text of each field, by its label. Those in `long`, and those that start with several lines,
    are for long text.
    """

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss"), ("ctrl+s", "send")]

    def __init__(
        self, title: str, fields: dict[str, str], submit: Submit, long: Collection[str] = (), text: str = ""
    ) -> None:
        super().__init__()
        self._heading, self._submit, self.is_sent = title, submit, False
        self._text = text
        self._controls = {name: TextBox(it, is_long=name in long or "\n" in it) for name, it in fields.items()}

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False) as box:
            box.border_title = one_line(self._heading)
            sends = "ctrl+s" if any(control.is_long for control in self._controls.values()) else "enter"
            box.border_subtitle = f"{sends} sends · {KEYS} · esc gives up"
            if self._text:
                yield Label(plain(self._text, "yellow"))
            for name, control in self._controls.items():
                yield Label(plain(name, "cyan"))
                yield control
            yield Label(id="refusal")

    def on_mount(self) -> None:
        self.set_focus(next(iter(self._controls.values()), None))

    async def on_text_box_entered(self) -> None:
        await self.action_send()

    async def action_send(self) -> None:
        if self.is_sent:
            return
        try:
            await self._submit({name: control.value for name, control in self._controls.items()})
        except BideError as error:
            refusal = self.query_one("#refusal", Label)
            refusal.update(plain(error.message, "bold red"))
            self.call_after_refresh(refusal.scroll_visible, animate=False)
        else:
            self.is_sent = True
            self.dismiss()


class Confirm(Prompt):
    """Asks for a yes or a no, and calls `submit` on a yes."""

    BINDINGS: ClassVar[list[BindingType]] = [("y", "send"), ("n", "dismiss")]

    def __init__(self, title: str, text: str, submit: Submit) -> None:
        super().__init__(title, {}, submit, text=text)

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = one_line(self._heading), "y does it · n gives up"
            yield Label(plain(self._text))
            yield Label(id="refusal")


class Page(ModalScreen[None]):
    """Shows text that can be scrolled, such as a diff or a ticket's history."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape,q,question_mark,d,h,T,Q,D", "dismiss")]

    def __init__(self, title: str, lines: Iterable[Text], from_the_end: bool = False) -> None:
        super().__init__()
        self._lines, self._page = lines, RichLog(wrap=True, min_width=20, auto_scroll=from_the_end)
        self._page.border_title, self._page.border_subtitle = one_line(title), "esc closes"

    def compose(self) -> ComposeResult:
        yield self._page

    def on_mount(self) -> None:
        self._page.write(Text("\n").join(self._lines))
