"""The slot that a turn holds. It is an ordinary one for the executor, and a heavy one for `prepare` and the checks."""

import time
from collections.abc import Callable
from typing import Literal

import anyio

SlotKind = Literal["ordinary", "heavy"]


class Slot:
    """A turn holds at most one at a time. While it waits for the other kind it holds none, and runs no process."""

    def __init__(self, held: SlotKind | None, ask_the_scheduler: Callable[[], None] | None = None) -> None:
        """With no scheduler to ask, as in `bide doctor`, there is nobody to share with and no waiting."""
        self.held: SlotKind | None = held
        self.wanted: SlotKind | None = None
        self.is_in_no_hurry = False
        self.has_waited: Callable[[float], None] = lambda seconds: None
        """It is told of each wait, so that no time limit counts it."""
        self._ask_the_scheduler = ask_the_scheduler
        self._granted, self._given_up_at = anyio.Event(), 0.0

    def let_others_go_first(self) -> None:
        """From now on, it gets a slot only if no other turn wants one."""
        self.is_in_no_hurry = True

    def give_up(self) -> None:
        if self.held and self._ask_the_scheduler:
            self.held, self._given_up_at = None, time.monotonic()
            self._ask_the_scheduler()

    async def take(self, kind: SlotKind) -> None:
        if self.held == kind or self._ask_the_scheduler is None:
            return
        self.give_up()
        self.wanted, self._granted = kind, anyio.Event()
        self._ask_the_scheduler()
        try:
            await self._granted.wait()
        finally:
            self.wanted = None

    def grant(self) -> None:
        self.held, self.wanted = self.wanted, None
        self.has_waited(time.monotonic() - self._given_up_at)
        self._granted.set()
