"""The rows of the cockpit's two lists. Each ticket and Attention is decoded once, or while it is on screen."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import get_args

from orchestrator.lifecycle.view import masked
from orchestrator.store.store import Store
from schemas.attentions import Attention, split_id
from schemas.tickets import Phase
from schemas.typed import fold

_LARGEST_GROUP = 25
"""Few enough that the card can show each."""
_PHASES = sorted(get_args(Phase), key=lambda phase: (phase.startswith("ended"), phase in ("idle", "working/queued")))


@dataclass(frozen=True)
class Row:
    ticket: int
    attentions: tuple[Attention, ...] = ()
    """In the inbox: one, or a group that can be decided together."""
    holds_up: int = 0

    @property
    def key(self) -> str:
        return self.attentions[0].id if self.attentions else str(self.ticket)


class Board:
    def __init__(self, store: Store) -> None:
        self.filter = ""
        self.apart: set[str] = set()
        """Attentions that the person has taken out of their group."""
        self.open: dict[str, tuple[Attention, str]] = {}
        """Oldest first, each with what its group shares."""
        self._store = store
        self._words: dict[int, str] = {}

    async def read_attentions(self) -> bool:
        """True if any is new."""
        ids, known = await self._store.overview.open_ids(), dict(self.open)
        new = [id for id in ids if id not in known]
        for ticket in await self._store.reads.some({split_id(id)[0] for id in new}):
            for wait in ticket.waits:
                known[wait.attention.id] = masked(wait.attention, ticket.secrets), _likeness(wait.attention)
        self.open = {id: known[id] for id in ids if id in known}
        return bool(new)

    async def inbox(self, pinned: Row | None) -> list[Row]:
        """What holds up most work first, then the oldest. `pinned` is on screen, so it keeps exactly its members."""
        await self._learn()
        taken = {attention.id for attention in pinned.attentions} if pinned else set()
        waiting = defaultdict[int, list[int]](list)
        for ticket, other in await self._store.overview.held_up():
            waiting[ticket].append(other)
        groups, filling = list[list[Attention]](), dict[str, list[Attention]]()
        for id, (attention, likeness) in self.open.items():
            if id in taken or not self._matches(attention.ticket, id, attention.kind, attention.prompt):
                continue
            group = filling.get(likeness := id if id in self.apart else likeness)
            if group is None or len(group) == _LARGEST_GROUP:
                groups.append(group := [])
                filling[likeness] = group
            group.append(attention)
        rows = [Row(group[0].ticket, tuple(group), _behind(group, waiting) if waiting else 0) for group in groups]
        rows += [pinned] if pinned else []
        return sorted(rows, key=lambda row: (-row.holds_up, row.attentions[0].opened_at))

    async def tickets(self) -> list[Row]:
        """By phase. Of those that have ended, the newest first."""
        found = await self._store.overview.phases()
        await self._learn()
        by_phase = defaultdict[str, list[int]](list)
        for ticket, phase in found:
            if self._matches(ticket, phase):
                by_phase[phase].append(ticket)
        return [
            Row(ticket) for phase in _PHASES for ticket in sorted(by_phase[phase], reverse=phase.startswith("ended"))
        ]

    async def _learn(self) -> None:
        for ticket, text in await self._store.overview.words(max(self._words, default=0)) if self.filter else ():
            self._words[ticket] = f"{self._words.get(ticket, f'#{ticket}')} {fold(text)}"

    def _matches(self, ticket: int, *more: str) -> bool:
        if not self.filter:
            return True
        text = f"{self._words.get(ticket, '')} {' '.join(more)[:500].casefold()}"
        return all(word in text for word in self.filter.split())


def _likeness(attention: Attention) -> str:
    if attention.action:
        return f"{attention.action.digest()} {attention.rule} {attention.action.during} {attention.similar}"
    if attention.kind == "question":
        return json.dumps(attention.form or attention.prompt, sort_keys=True)
    return attention.id


def _behind(group: list[Attention], waiting: dict[int, list[int]]) -> int:
    found, to_visit = set[int](), [attention.ticket for attention in group]
    while to_visit:
        new = set(waiting.get(to_visit.pop(), ())) - found
        found |= new
        to_visit += new
    return len(found)
