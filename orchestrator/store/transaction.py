"""One commit: the lifecycle applied to each request in turn, and the rows that come of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, Executable, Integer, bindparam, func, select

from orchestrator.lifecycle import forks, machine
from orchestrator.lifecycle.commands import Command, Spawn
from orchestrator.lifecycle.draft import Change, Group
from orchestrator.lifecycle.forks import Past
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
_c, _OF = t.tickets.c, bindparam("of", type_=Integer)
_GROUPS: dict[Group, Executable] = {
    "watchers": select(t.watchers.c.watcher).where(t.watchers.c.ticket == _OF),
    "children": select(_c.id).where(_c.parent == _OF, _c.phase.not_like("ended/%")),
    "tree": select(_c.id).where((_c.root == _OF) | (_c.id == _OF), _c.phase == "idle"),
}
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

    def _ticket(self, number: int, changed: Mapping[int, Record]) -> Record:
        if number not in changed and number not in self._tickets:
            self.load([number])
        if ticket := changed.get(number) or self._tickets.get(number):
            return ticket
        raise no_ticket(number)

    def _apply(self, number: int, command: Command, changed: Mapping[int, Record]) -> Change:
        ticket = self._ticket(number, changed)
        root = self._ticket(ticket.family.root, changed) if ticket.family else ticket
        return machine.apply(ticket, command, self.now, root.family)

    def _members(self, sender: Record, group: Group) -> list[int]:
        self.rows.write(self.connection)
        of = sender.family.root if group == "tree" and sender.family else sender.id
        members = list(self.connection.scalars(_GROUPS[group], {"of": of}))
        self.load(members)
        return members

    def _keep(self, changes: list[Change], keys: dict[str, int]) -> None:
        """Those changes, and all that they do to other tickets, or none of it."""
        changed = {change.ticket.id: change.ticket for change in changes}
        for change in changes:  # Grows as it is walked.
            for to, command in change.sends:
                for number in [to] if isinstance(to, int) else self._members(change.ticket, to):
                    changes.append(self._apply(number, command, changed))
                    changed[number] = changes[-1].ticket
        # Made apart first, so that a value that cannot be stored fails its own request and no other.
        rows = Rows()
        for change in changes:
            rows.add(change)
        for key, ticket in keys.items():
            rows.add_key(key, ticket)
        self.rows.extend(rows)
        self.changes += changes
        self._keys |= keys
        self._tickets |= changed

    def _next_number(self) -> int:
        if self._last_id is None:
            self._last_id = self.connection.scalar(_LAST_ID) or 0
        while self._last_id + 1 in self._tickets:
            self._last_id += 1
        return self._last_id + 1

    def _known(self, key: str) -> int | None:
        self._find_keys([key])
        return self._keys.get(key)

    def apply(self, number: int, command: Command, key: str | None) -> Change:
        if key and self._known(key):
            return Change(self._ticket(number, {}))
        change = self._apply(number, command, {})
        self._keep([change], {key: number} if key else {})
        change.ticket = self._tickets[number]
        return change

    def spawn(self, parent: int, command: Spawn) -> int:
        key = f"spawn/{parent}/{command.key}"
        if known := self._known(key):
            return known
        change = self._apply(parent, replace(command, child=self._next_number()), {})
        assert change.child is not None
        self._keep([change, change.child], {key: change.child.ticket.id})
        return change.child.ticket.id

    def fork(self, past: Past, by: str) -> Record:
        number = self._next_number()
        self._keep([forks.fork(number, past, by, self.now)], {})
        return self._tickets[number]

    def submit(self, specs: Sequence[NewTicket], by: str) -> list[Record]:
        """All of them or none. A key that is known gives the ticket that first had it."""
        first = self._next_number()
        wanted = [spec.key and f"submit/{spec.key}" for spec in specs]
        self._find_keys([key for key in wanted if key])
        keys: dict[str, int] = {}
        changes: list[Change] = []
        numbers = []
        for spec, key in zip(specs, wanted, strict=True):
            number = key and (self._keys.get(key) or keys.get(key))
            if not number:
                number = first + len(changes)
                # Only an older ticket can be waited for, so there is never a cycle.
                if later := [other for other in spec.after if other >= first]:
                    raise no_ticket(later[0])
                changes.append(machine.submit(number, spec, by, self.now))
                if key:
                    keys[key] = number
            numbers.append(number)
        self._keep(changes, keys)
        self.load(numbers)
        return [self._tickets[number] for number in numbers]

    def execute(self, statement: Executable, announce: bool) -> int:
        if announce:
            self.changes.append(None)
        return self.connection.execute(statement).rowcount
