"""Gathers what a turn prints and uses, so that it can be stored now and then, and not with a commit for each line."""

import time
from typing import Literal

from orchestrator.lifecycle.commands import TurnOutput
from orchestrator.lifecycle.state import NOTHING_USED
from schemas.text.cutting import CUT, ending
from schemas.usage import Usage

CAP = 1_000_000
"""History keeps this many characters from the start of a turn's output, and `TAIL` more from its end."""
TAIL = 16_000
REACHED_THE_CAP = f"[That is all of the first {CAP:,} characters. The end of the rest follows when the turn ends.]"
_EVENT_COST = 300
"""Each event counts as this many characters against the cap, in addition to its text."""
_LONGEST_LINE = 8000
NO_OUTPUT = TurnOutput()


class OutputBuffer:
    def __init__(self) -> None:
        self.usage = NOTHING_USED
        self.heard_at = time.monotonic()
        """When the turn last showed a sign of life. The limit on silence counts from here."""
        self._lines: list[tuple[Literal["printed", "progressed"], str]] = []
        self._unfinished = ""
        self._room = CAP
        self._left_out = 0
        self._tail = ""

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def print(self, text: str) -> None:
        # Only whole lines are added, so that a secret is never split across two events and missed by the mask.
        self.heard_at = time.monotonic()
        whole, _, self._unfinished = (self._unfinished + text).rpartition("\n")
        if len(self._unfinished) > _LONGEST_LINE:
            whole, self._unfinished = f"{whole}\n{self._unfinished}{CUT}", CUT
        self._add("printed", whole)

    def progress(self, text: str) -> None:
        self.heard_at = time.monotonic()
        self._add("progressed", text)

    def remark(self, text: str) -> None:
        """Add a line of bide's own, which is no sign that the turn is alive."""
        self._add("progressed", text)

    def use(self, usage: Usage) -> None:
        self.heard_at = time.monotonic()
        self.usage += usage

    def _add(self, type: Literal["printed", "progressed"], text: str) -> None:
        if not text.strip().removeprefix(CUT):
            return
        room = max(self._room, 0)
        kept, over = text[:room], text[room:]
        if kept and over:
            kept, over = kept + CUT, CUT + over
        if over:
            self._left_out += len(over) + 1
            self._tail = ending(f"{self._tail}\n{over}", TAIL)
        if not kept:
            return
        self._room -= len(kept)
        kept = kept.encode(errors="replace").decode()
        if type == "printed" and self._lines and self._lines[-1][0] == type:
            self._lines[-1] = type, f"{self._lines[-1][1]}\n{kept}"
        else:
            self._room -= _EVENT_COST
            self._lines.append((type, kept))
        if self.is_full:
            self._lines.append(("progressed", REACHED_THE_CAP))

    def take(self) -> TurnOutput:
        """Return the lines and the usage that have gathered since the last call, and forget them."""
        if not self._lines and self.usage is NOTHING_USED:
            return NO_OUTPUT
        output = TurnOutput(tuple(self._lines), self.usage)
        self._lines, self.usage = [], NOTHING_USED
        return output

    def put_back(self, output: TurnOutput) -> None:
        """Keep what was taken for a write that failed, so that the next write has it."""
        self._lines[:0] = output.lines
        if output.usage is not NOTHING_USED:
            self.usage += output.usage

    def take_all(self) -> TurnOutput:
        """Return all that is left when the turn ends, with any unfinished line and the end of what passed the cap."""
        self.print("\n")
        if self._left_out:
            gap = f"[{self._left_out - len(self._tail):,} characters of output are left out]"
            self._lines.append(("printed", f"{gap}\n{self._tail.strip()}".encode(errors="replace").decode()))
        return self.take()
