"""Applies the lifecycle to each request of one commit in turn, and collects the rows to write."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count

from sqlalchemy import ClauseElement, Integer, bindparam, func, select, text

from orchestrator.lifecycle import machine
from orchestrator.lifecycle.commands import (
    AddWatcher,
    ApplyVerdict,
    Claim,
    Command,
    CutShort,
    Edit,
    EndTurn,
    Spawn,
    Undo,
)
from orchestrator.lifecycle.draft import Change, Group, Stale
from orchestrator.lifecycle.rules import forks
from orchestrator.lifecycle.rules.forks import Past
from orchestrator.lifecycle.state import TicketState
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Among, Connection, Values, quick
from orchestrator.store.reading.decoding import WHOLE_TICKETS, TicketDecoder, could_exist, no_ticket
from orchestrator.store.writing.passwords import rewrite_passwords
from orchestrator.store.writing.rows import Rows
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.errors import BideError
from schemas.tickets import NewTicket
from schemas.usage import Hold

_ticket = t.tickets.c
_OF = bindparam("of", type_=Integer)
_BODIES = quick(WHOLE_TICKETS.where(Among(_ticket.id, "ids")).order_by(_ticket.id))
_LOAD = _BODIES.with_for_update(key_share=True)
_LOAD_IF_FREE = _BODIES.with_for_update(key_share=True, skip_locked=True)
_FIND_KEYS = quick(select(t.keys.c.key, t.keys.c.ticket).where(Among(t.keys.c.key, "keys")))
_TICKETS_PER_SECOND = 100
"""A large transaction is allowed one more second for every so many tickets."""
_CHARACTERS_PER_SECOND = 50_000
"""Splitting a long text into the words for a search takes time too."""
_SECONDS_PER_UPLOAD, _MOST_IN_MEMORY = 10, 200
_BEFORE_MANY, _BACK_TO_BEFORE_MANY = text("SAVEPOINT many"), text("ROLLBACK TO SAVEPOINT many")
_GROUPS: dict[Group, ClauseElement] = {
    "watchers": select(t.watchers.c.watcher).where(t.watchers.c.ticket == _OF),
    "children": select(_ticket.id).where(_ticket.parent == _OF, _ticket.phase.not_like("ended/%")),
    "tree": select(_ticket.id).where((_ticket.root == _OF) | (_ticket.id == _OF), _ticket.phase == "idle"),
}
_HOLD = select(t.holds.c.body).where(t.holds.c.executor == bindparam("executor"))
SUSPENDED_RULES = quick(select(t.suspended_rules))
_LAST_ID = quick(select(func.max(t.tickets.c.id)))


class Transaction:
    """The tickets of one batch, as its requests have left them so far."""

    def __init__(self, connection: Connection, now: datetime, decoder: TicketDecoder, is_careful: bool) -> None:
        """A careful one encodes every state at once, so that one which cannot be stored fails only its own request."""
        self.connection, self.now, self._decoder = connection, now, decoder
        self.rows = Rows(decoder)
        self._is_careful = is_careful
        self.changes: list[Change | None] = []
        """What to tell the listeners after the commit. None stands for a write that belongs to no ticket."""
        self._tickets: dict[int, TicketState] = {}
        self._latest: dict[int, Change] = {}
        self._unavailable: set[int] = set()
        self._keys: dict[str, int] = {}
        self._last_id: int | None = None

    async def load(self, numbers: Sequence[int], query: ClauseElement = _LOAD) -> None:
        """Read and lock those tickets, unless this transaction has them already."""
        missing = [number for number in set(numbers) if number not in self._tickets and could_exist(number)]
        if missing:
            await self._allow_time_for(len(missing))
            for ticket in self._decoder.decode_all(await self.connection.fetch(query, {"ids": missing})):
                self._tickets[ticket.id] = ticket

    async def load_if_free(self, numbers: Sequence[int]) -> None:
        """Load those tickets without waiting for a lock. A claim on one that is not loaded will be stale."""
        await self.load(numbers, _LOAD_IF_FREE)
        self._unavailable = set(numbers) - self._tickets.keys()

    async def _allow_time_for(self, tickets: int) -> None:
        if tickets > _TICKETS_PER_SECOND:
            await self.connection.allow(tickets / _TICKETS_PER_SECOND)

    async def _find_keys(self, keys: list[str]) -> None:
        if keys:
            self._keys.update((key, ticket) for key, ticket in await self.connection.fetch(_FIND_KEYS, {"keys": keys}))

    async def _find(self, number: int, changed: Mapping[int, TicketState]) -> TicketState | None:
        """Return the latest state of a ticket, or None if it is missing or unreadable.

        `changed` has the tickets that the current request has changed, but has not yet recorded.
        """
        if number not in changed and number not in self._tickets:
            await self.load([number])
        return changed.get(number) or self._tickets.get(number)

    async def _require(self, number: int, changed: Mapping[int, TicketState]) -> TicketState:
        ticket = await self._find(number, changed)
        if ticket is None:
            raise self._decoder.why_missing(number)
        return ticket

    async def _apply(self, number: int, command: Command, changed: Mapping[int, TicketState]) -> Change:
        """Return what the command would change, without recording it."""
        ticket = await self._require(number, changed)
        family = ticket.relatives.family
        # If the root's row cannot be read, the ticket goes on with its own copy of what the tree shares.
        root = await self._find(family.root, changed) if family else None
        return machine.apply(ticket, command, self.now, (root or ticket).relatives.family)

    async def _members(self, sender: TicketState, group: Group) -> list[int]:
        """Load the tickets in one of the sender's groups, such as its children, and return their numbers."""
        await self.rows.write_tickets(self.connection)
        of = sender.relatives.family.root if group == "tree" and sender.relatives.family else sender.id
        members = [number for (number,) in await self.connection.fetch(_GROUPS[group], {"of": of})]
        await self.load(members)
        return members

    async def _record(self, changes: list[Change], keys: dict[str, int]) -> None:
        """Add the changes to the transaction, with all that they do to other tickets. If any fails, add none."""
        changed = {change.ticket.id: change.ticket for change in changes}
        for change in changes:  # The list grows during the loop, since one change can cause others.
            if change.splits_up:
                split_up = replace(change.splits_up, first=await self._next_number(changed))
                made = await self._apply(change.ticket.id, split_up, changed)
                changes += [made, *made.children]
                changed |= {it.ticket.id: it.ticket for it in (made, *made.children)}
            for to, command in change.sends:
                recipients = [to] if isinstance(to, int) else await self._members(change.ticket, to)
                for number in recipients:
                    # A ticket that cannot be read is skipped, except that a new dependency on it is refused.
                    if not isinstance(command, AddWatcher) and not await self._find(number, changed):
                        continue
                    changes.append(await self._apply(number, command, changed))
                    changed[number] = changes[-1].ticket
        indexed = [change.ticket for change in changes if change.has_new_words or change.ticket.revision == 1]
        if seconds := sum(len(it) for ticket in indexed for it in ticket.texts()) // _CHARACTERS_PER_SECOND:
            await self.connection.allow(seconds + len(changes) / _TICKETS_PER_SECOND)
        # The rows are built separately, so that a value that cannot be stored fails only its own request.
        rows = Rows(self._decoder)
        for change in changes:
            rows.add(change)
            if self._is_careful:
                self._decoder.encode(change.ticket)
        for key, ticket in keys.items():
            rows.add_key(key, ticket)
        self.rows.extend(rows)
        if uploads := max((len(change.uploads) for change in changes), default=0):
            await self.connection.allow(uploads * _SECONDS_PER_UPLOAD)
        self.changes += changes
        for change in changes:
            if earlier := self._latest.get(change.ticket.id):
                earlier.is_superseded = True
            self._latest[change.ticket.id] = change
        self._keys |= keys
        self._tickets |= changed
        for change in changes:
            # A second edit in this transaction must find the labels that the first one wrote.
            if change.forgotten or change.restored or change.is_edit:
                await self.rows.write_tickets(self.connection)
            if change.forgotten or change.restored:
                await rewrite_passwords(self.connection, change)

    async def _next_number(self, taken: Container[int] = ()) -> int:
        """Return the number for a new ticket. A lock keeps other transactions from choosing the same one."""
        if self._last_id is None:
            await self.connection.lock("numbers")
            self._last_id = (await self.connection.fetch(_LAST_ID))[0][0] or 0
        while self._last_id + 1 in self._tickets:
            self._last_id += 1
        return next(number for number in count(self._last_id + 1) if number not in taken)

    async def _ticket_for_key(self, key: str) -> int | None:
        await self._find_keys([key])
        return self._keys.get(key)

    async def apply(self, number: int, command: Command, key: str | None) -> Change:
        if number in self._unavailable and isinstance(command, Claim):
            raise Stale
        if key and await self._ticket_for_key(key):
            return Change(await self._require(number, {}), is_repeat=True)
        if isinstance(command, ApplyVerdict):
            await self._refuse_a_suspended_rule(command)
        if isinstance(command, EndTurn):
            command = await self._with_what_others_found(number, command)
        if isinstance(command, Edit) and command.changes.after:
            await self._refuse_a_cycle(number, command.changes.after)
        change = await self._apply(number, command, {})
        await self._record([change], {key: number} if key else {})
        change.ticket = self._tickets[number]
        return change

    async def _refuse_a_cycle(self, number: int, after: Sequence[int]) -> None:
        await self.connection.lock("numbers")
        paths, seen = [[other] for other in after], set[int]()
        for path in paths:  # The list grows during the loop.
            ticket = await self._require(path[-1], {})
            if ticket.id == number:
                chain = " after ".join(map(str, [number, *path]))
                raise BideError(
                    "invalid_input", f"These would wait for each other for ever: {chain}. Nothing was done."
                )
            if len(path) == 1 and ticket.relatives.parent == number:
                raise BideError("invalid_input", f"Ticket {ticket.id} is a child of ticket {number}, not a dependency.")
            if ticket.id not in seen:
                seen.add(ticket.id)
                children = await self._members(ticket, "children") if ticket.relatives.open_children else []
                paths += [[*path, it] for it in (*ticket.relatives.awaits, *ticket.relatives.below, *children)]

    async def _refuse_a_suspended_rule(self, command: ApplyVerdict) -> None:
        """A verdict that accepts work is stale if its rule has been suspended, unless a person has seen that work."""
        if (accepting := set(command.verdict.accepting)) and not command.signal.as_approved:
            stored = {name for name, _ in await self.connection.fetch(SUSPENDED_RULES)}
            if accepting & stored.union(*(change.suspends for change in self.changes if change)):
                raise Stale

    async def _with_what_others_found(self, number: int, command: EndTurn) -> EndTurn:
        ending = command.ending
        if not (isinstance(ending, CutShort) and ending.how == "no_account"):
            return command
        executor = (await self._require(number, {})).spec.executor
        return replace(command, ending=replace(ending, shared=await self._is_held_for_its_account(executor)))

    async def _is_held_for_its_account(self, executor: str) -> bool:
        """Several turns can fail for one missing login at once, and only the first is to ask a person."""
        await self.connection.lock("accounts")
        rows = await self.connection.fetch(_HOLD, {"executor": executor})
        hold = Hold.model_validate_json(rows[0][0]) if rows else None
        for change in filter(None, self.changes):
            if change.lifts_hold == executor:
                hold = None
            if change.hold and change.hold.executor == executor:
                hold = change.hold
        return hold is not None and hold.cause == "account"

    async def spawn(self, parent: int, command: Spawn) -> int:
        """Make a child and return its number. For a key that is known, return the child that first had it."""
        key = f"spawn/{parent}/{command.key}"
        if known := await self._ticket_for_key(key):
            return known
        change = await self._apply(parent, replace(command, child=await self._next_number()), {})
        (child,) = change.children
        await self._record([change, child], {key: child.ticket.id})
        return child.ticket.id

    async def undo(self, number: int, command: Undo, key: str | None) -> Change:
        """Make the ticket that takes that one's work out again."""
        if key and (known := await self._ticket_for_key(key)):
            return Change(await self._require(known, {}), is_repeat=True)
        change = await self._apply(number, replace(command, number=await self._next_number()), {})
        (child,) = change.children
        await self._record([change, child], {key: child.ticket.id} if key else {})
        return child

    async def fork(self, past: Past, by: Actor, key: str | None) -> Change:
        number = await self._next_number()
        if key and (known := await self._ticket_for_key(key)):
            return Change(await self._require(known, {}), is_repeat=True)
        await self._record([forks.fork(number, past, by, self.now)], {key: number} if key else {})
        return Change(self._tickets[number])

    async def submit(
        self, specs: Sequence[NewTicket], by: Actor, uploads: tuple[Upload, ...] = (), are_attempts: bool = False
    ) -> list[Change]:
        """Make all of these tickets, or none. For a key that is known, the result is the ticket that first had it."""
        first = await self._next_number()
        await self._allow_time_for(len(specs))
        wanted = [spec.key and f"submit/{spec.key}" for spec in specs]
        await self._find_keys([*filter(None, wanted), *(f"submit/{key}" for spec in specs for key in spec.after_keys)])
        attempts = tuple(range(first, first + len(specs))) if are_attempts else ()
        if attempts and len({key in self._keys for key in wanted}) > 1:
            raise BideError("invalid_input", "That key was used for another number of attempts. Choose a new one.")
        keys: dict[str, int] = {}
        changes: list[Change] = []
        results: list[tuple[int, bool]] = []
        for spec, key in zip(specs, wanted, strict=True):
            known = (self._keys.get(key) or keys.get(key)) if key else None
            number = known or first + len(changes)
            results.append((number, known is not None))
            if known:
                continue
            # Only an older ticket can be waited for, so there is never a cycle.
            if later := [other for other in (*spec.after, *spec.on) if other >= first]:
                raise no_ticket(later[0])
            if spec.after_keys:
                named = {self._keys.get(f"submit/{it}") or keys[f"submit/{it}"] for it in spec.after_keys}
                spec = spec.model_copy(update={"after": tuple(sorted({*spec.after, *named})), "after_keys": ()})
            changes.append(machine.submit(number, spec, by, self.now, uploads=uploads, attempts=attempts))
            if key:
                keys[key] = number
        # These are read before anything is recorded, so that an unreadable one fails the whole request.
        old = [number for number, _ in results if number < first]
        await self.load(old)
        for number in old:
            await self._require(number, {})
        await self._record(changes, keys)
        return [Change(self._tickets[number], is_repeat=is_repeat) for number, is_repeat in results]

    async def submit_many(
        self, specs: Sequence[NewTicket], by: Actor, uploads: tuple[Upload, ...]
    ) -> list[tuple[int, bool]]:
        """Do as `submit` does, with few tickets in memory at a time. Return each number, and if it is a repeat."""
        results, earlier = list[tuple[int, bool]](), len(self.changes)
        await self.rows.write(self.connection)
        await self.connection.fetch(_BEFORE_MANY)
        try:
            for start in range(0, len(specs), _MOST_IN_MEMORY):
                changes = await self.submit(specs[start : start + _MOST_IN_MEMORY], by, uploads)
                results += [(change.ticket.id, change.is_repeat) for change in changes]
                await self.rows.write(self.connection)
                self._tickets, self._latest, self._keys, self._last_id = {}, {}, {}, None
                self.changes[earlier:] = [None]
        except (BideError, ValueError):
            await self.connection.fetch(_BACK_TO_BEFORE_MANY)
            self._tickets, self._keys, self._last_id, self.rows = {}, {}, None, Rows(self._decoder)
            raise
        return results

    async def execute(self, statement: ClauseElement, values: Values | None, announce: bool) -> None:
        if announce:
            self.changes.append(None)
        await self.connection.fetch(statement, values)
