"""One commit: the lifecycle applied to each request in turn, and the rows that come of it."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Executable, bindparam, func, select

from orchestrator.lifecycle import machine
from orchestrator.lifecycle.commands import Command
from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.record import Record
from orchestrator.store import tables as t
from orchestrator.store.rows import Rows, read_record
from schemas.errors import BideError
from schemas.tickets import NewTicket

_AT_A_TIME = 500
_LOAD = (
    select(t.tickets.c.body)
    .where(t.tickets.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(t.tickets.c.id)
    .with_for_update()
)
_FIND_KEYS = select(t.keys).where(t.keys.c.key.in_(bindparam("keys", expanding=True)))
_LAST_ID = select(func.max(t.tickets.c.id))


def could_exist(number: int) -> bool:
    """A number that no column can hold would fail the whole statement."""
    return 0 < number < 2**31


def no_ticket(number: int) -> BideError:
    return BideError("not_found", f"There is no ticket {number}. `bide ls --all` lists them.")


class Transaction:
    """The tickets of one batch, as its requests have left them so far."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        self.connection, self.now = connection, now
        self.rows = Rows()
        self.changes: list[Change | None] = []
        self._tickets: dict[int, Record] = {}
        self._keys: dict[str, int] = {}
        self._last_id: int | None = None

    def load(self, numbers: Sequence[int]) -> None:
        missing = sorted({number for number in numbers if number not in self._tickets and could_exist(number)})
        for start in range(0, len(missing), _AT_A_TIME):
            for body in self.connection.scalars(_LOAD, {"ids": missing[start : start + _AT_A_TIME]}):
                ticket = read_record(body)
                self._tickets[ticket.id] = ticket

    def _find_keys(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _AT_A_TIME):
            found = self.connection.execute(_FIND_KEYS, {"keys": keys[start : start + _AT_A_TIME]})
            self._keys.update((row.key, row.ticket) for row in found)

    def _keep(self, changes: Sequence[Change], keys: dict[str, int]) -> None:
        # Made apart first, so that a value that cannot be stored fails its own request and no other.
        rows = Rows()
        for change in changes:
            rows.add(change)
        for key, ticket in keys.items():
            rows.add_key(key, ticket)
        self.rows.extend(rows)
        self.changes += changes
        self._keys |= keys
        self._tickets.update((change.ticket.id, change.ticket) for change in changes)

    def apply(self, number: int, command: Command, key: str | None) -> Change:
        if number not in self._tickets:
            raise no_ticket(number)
        if key:
            self._find_keys([key])
            if key in self._keys:
                return Change(self._tickets[number])
        change = machine.apply(self._tickets[number], command, self.now)
        self._keep([change], {key: number} if key else {})
        return change

    def submit(self, specs: Sequence[NewTicket], by: str) -> list[Record]:
        """All of them or none. A key that is known gives the ticket that first had it."""
        if self._last_id is None:
            self._last_id = self.connection.scalar(_LAST_ID) or 0
        wanted = [spec.key and f"submit/{spec.key}" for spec in specs]
        self._find_keys([key for key in wanted if key])
        keys: dict[str, int] = {}
        changes: list[Change] = []
        numbers = []
        for spec, key in zip(specs, wanted, strict=True):
            number = key and (self._keys.get(key) or keys.get(key))
            if not number:
                number = self._last_id + len(changes) + 1
                changes.append(machine.submit(number, spec, by, self.now))
                if key:
                    keys[key] = number
            numbers.append(number)
        self._keep(changes, keys)
        self._last_id += len(changes)
        self.load(numbers)
        return [self._tickets[number] for number in numbers]

    def execute(self, statement: Executable, announce: bool) -> None:
        self.connection.execute(statement)
        if announce:
            self.changes.append(None)
