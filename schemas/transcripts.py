"""What an agent says and does, as a person can watch it."""

from datetime import datetime
from typing import Literal

from schemas.values import Value

EntryType = Literal["text", "thought", "call", "result", "plan"]


class Entry(Value):
    """One piece of a transcript. A long message comes as several entries, each of which ends at the end of a line."""

    ticket: int
    position: int
    """It grows from each of a ticket's entries to the next, though not always by one."""
    turn: int
    at: datetime
    type: EntryType
    text: str
    call: str | None = None
    """For a call and its result, the id that pairs the two."""
    failed: bool = False
    """For a result, whether the call failed."""
