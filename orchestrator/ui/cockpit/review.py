"""The screen on which a person reads a diff, and comments on its lines."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.events import Resize
from textual.screen import ModalScreen
from textual.widgets import Static

from orchestrator.ui.cockpit.dialogs import Prompt
from orchestrator.ui.cockpit.diff_rows import Place, Row, place_of, rows_of
from orchestrator.ui.cockpit.diff_view import DiffView
from orchestrator.ui.display import diffs
from orchestrator.ui.display.review import Review, comment_on
from orchestrator.ui.display.terminal import one_line
from schemas.comments import QuotedComment
from schemas.text.cutting import ending
from schemas.work import Diff

Drafts = dict[Place, QuotedComment]
"""The comments that have been written on one review, and not yet sent."""
_COMMENT = "Comment (empty removes it)"
_WIDE_ENOUGH_FOR_FILES, _LONGEST_PATH = 140, 32


class ReviewScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape,q,d", "dismiss"),
        ("j,down", "move(1)"),
        ("k,up", "move(-1)"),
        ("space,pagedown", "page(1)"),
        ("b,pageup", "page(-1)"),
        ("n", "jump(1, False)"),
        ("p", "jump(-1, False)"),
        ("right_square_bracket,N", "jump(1, True)"),
        ("left_square_bracket,P", "jump(-1, True)"),
        ("z", "fold"),
        ("f", "fold_all"),
        ("w", "switch"),
        ("c,enter", "comment"),
        ("r", "send"),
    ]

    def __init__(
        self,
        title: str,
        diff: Diff,
        earlier: Sequence[QuotedComment],
        drafts: Drafts,
        reject: Callable[[], Awaitable[Prompt]] | None,
    ) -> None:
        """`reject` makes the dialog that sends the drafts. Without it, there is no review to comment on."""
        super().__init__()
        self._heading, self._diff, self._earlier, self._drafts, self._reject = title, diff, earlier, drafts, reject
        self._view, self._files, self._hints = DiffView(self._describe), Static(id="files"), Static(id="keys")
        self._read(whole=False)

    def _read(self, whole: bool) -> None:
        self._review = Review(self._diff, self._earlier, whole)
        self._folded = set(filter(self._review.starts_folded, self._review.files))

    def compose(self) -> ComposeResult:
        yield Horizontal(self._files, self._view)
        yield self._hints

    def on_mount(self) -> None:
        self._redraw()

    def on_resize(self, event: Resize) -> None:
        self._files.display = event.size.width >= _WIDE_ENOUGH_FOR_FILES and len(self._review.files) > 1
        self.call_after_refresh(self._describe)

    def _redraw(self) -> None:
        """The cursor stays on its line, or else goes to the heading of its file."""
        before = self._view.row
        rows = list(rows_of(self._review, self._folded, self._drafts)) or [Row(None, text=Text("Nothing has changed."))]
        self._view.show(rows)
        in_its_file = [index for index, row in enumerate(rows) if before and row.file is before.file]
        same = [it for it in in_its_file if before and (rows[it].hunk, rows[it].index) == (before.hunk, before.index)]
        self._view.point_at(next(iter(same or in_its_file), 0))

    def _describe(self) -> None:
        review, row = self._review, self._view.row
        at = review.files.index(row.file) if row and row.file else 0
        which = "since the last review" if review.is_since_review else "all changes"
        self._view.border_title = one_line(f"{self._heading} · {which} · {review.totals()}")
        self._view.border_subtitle = one_line(f"{row.file.path} ({at + 1})") if row and row.file else None
        keys = {"n p": "hunk", "] [": "file", "z": "fold", "f": "list"}
        if self._diff.since_review is not None:
            keys["w"] = "whole" if review.is_since_review else "latest"
        if self._reject:
            keys |= {"c": "comment", "r": f"send {len(self._drafts)}" if self._drafts else "reject"}
        hints = [Text.assemble((key, "bold cyan"), f" {hint}") for key, hint in (keys | {"esc": "back"}).items()]
        self._hints.update(Text("  ").join(hints))
        if self._files.display:
            self._list_files(at)

    def _list_files(self, at: int) -> None:
        files, height = self._review.files, self._files.size.height
        first = max(min(at - height // 2, len(files) - height), 0)
        lines = []
        for index, file in enumerate(files[first : first + height], first):
            name = one_line(ending(file.path, _LONGEST_PATH), "bold reverse" if index == at else "")
            lines.append(Text.assemble(name, " ", diffs.counts(file)))
        self._files.update(Text("\n").join(lines))

    def action_move(self, by: int) -> None:
        self._view.point_at(self._view.index + by)

    def action_page(self, pages: int) -> None:
        self._view.turn_pages(pages)

    def action_jump(self, direction: int, to_a_file: bool) -> None:
        rows = self._view.rows
        for index in range(self._view.index + direction, len(rows) if direction > 0 else -1, direction):
            starts_a_hunk = rows[index].hunk is not None and rows[index].index is None
            if rows[index].starts_a_file if to_a_file else starts_a_hunk:
                return self._view.point_at(index, to_the_top=True)

    def action_fold(self) -> None:
        if (row := self._view.row) and row.file:
            self._folded ^= {row.file}
            self._redraw()

    def action_fold_all(self) -> None:
        """With every file folded, the screen is the list of files."""
        files = self._review.files
        self._folded = set(filter(self._review.starts_folded, files) if self._folded >= set(files) else files)
        self._redraw()

    def action_switch(self) -> None:
        self._read(whole=self._review.is_since_review)
        self._redraw()

    async def action_comment(self) -> None:
        row = self._view.row
        if row and row.starts_a_file:
            return self.action_fold()
        file, line = (row.file, row.line) if row else (None, None)
        if not (self._reject and file and line and (about := comment_on(file, line, "?"))):
            text = "Move to a line of code first." if self._reject else "Only work that is under review takes comments."
            return self.notify(text, severity="warning")
        place = place_of(file, line)

        async def keep(typed: dict[str, str]) -> None:
            self._drafts.pop(place, None)
            if typed[_COMMENT].strip():
                self._drafts[place] = about.model_copy(update={"text": typed[_COMMENT].strip()})
            self._redraw()

        written = self._drafts[place].text if place in self._drafts else ""
        await self.app.push_screen(Prompt(about.place(), {_COMMENT: written}, keep))

    async def action_send(self) -> None:
        if self._reject:
            dialog = await self._reject()

            def close_once_sent(_: object) -> None:
                if dialog.is_sent:
                    self.dismiss()

            await self.app.push_screen(dialog, close_once_sent)
