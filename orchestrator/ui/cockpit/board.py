"""The rows of the cockpit's two lists, as the person has filtered and regrouped them."""

from dataclasses import dataclass

from orchestrator.service.inbox import Group
from orchestrator.service.service import Service
from schemas.attentions import Attention


@dataclass(frozen=True)
class Row:
    ticket: int
    attentions: tuple[Attention, ...] = ()
    """In the inbox, this is one Attention or a group. A row in the list of tickets has none."""
    holds_up: int = 0

    @property
    def key(self) -> str:
        return self.attentions[0].id if self.attentions else str(self.ticket)


class Board:
    def __init__(self, service: Service) -> None:
        self.filter = ""
        self.apart: set[str] = set()
        """The Attentions that the person has taken out of their groups."""
        self.inbox = service.inbox.live()
        self._tickets = service.tickets

    async def inbox_rows(self, selected: Row | None) -> list[Row]:
        """The selected row keeps its members, so that a key never decides an Attention that was not shown."""
        pinned = Group(selected.attentions, selected.holds_up) if selected else None
        groups = await self.inbox.groups(self.filter, self.apart, pinned)
        return [Row(group.attentions[0].ticket, group.attentions, group.holds_up) for group in groups]

    async def ticket_rows(self) -> list[Row]:
        return [Row(ticket) for ticket in await self._tickets.numbers_by_phase(self.filter)]
