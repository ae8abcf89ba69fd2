"""Turns the lifecycle's changes into rows, and writes those rows."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ClauseElement, bindparam, delete, insert, text, update

from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.phases import due_at, next_step, phase, place_in_queue
from orchestrator.lifecycle.state import TicketState
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Connection
from orchestrator.store.reading.decoding import Contents, TicketDecoder, state_adapter
from schemas.attentions import Attention, split_id
from schemas.usage import Hold

Row = dict[str, Any]


def minute_of(moment: datetime) -> int:
    """Return the minutes since the epoch, by which the `spending` table is keyed."""
    return int(moment.timestamp() // 60)


SET_HOLD = text("INSERT INTO holds VALUES (:executor, :body) ON CONFLICT (executor) DO UPDATE SET body = excluded.body")
_TICKET_STATEMENTS: dict[str, ClauseElement] = {
    "new": insert(t.tickets),
    "changed": update(t.tickets).where(t.tickets.c.id == bindparam("of_ticket")),
    "retitled": update(t.tickets).where(t.tickets.c.id == bindparam("of_ticket")),
    "contents": text(
        "INSERT INTO ticket_contents VALUES (:ticket, :body) ON CONFLICT (ticket) DO UPDATE SET body = excluded.body"
    ),
    "unlabelled": delete(t.labels).where(t.labels.c.ticket == bindparam("of_ticket")),
    "labels": insert(t.labels),
    "words": text(
        "INSERT INTO ticket_words (ticket, words) VALUES (:ticket, :words) "
        "ON CONFLICT (ticket) DO UPDATE SET words = excluded.words"
    ),
    "files": text("INSERT INTO attached_files VALUES (:digest, :content) ON CONFLICT DO NOTHING"),
    "unwatched": delete(t.watchers).where(
        t.watchers.c.ticket == bindparam("of_ticket"), t.watchers.c.watcher == bindparam("of_watcher")
    ),
    "watchers": insert(t.watchers),
    "keys": insert(t.keys),
    "inputs": insert(t.inputs),
    "journal": insert(t.journal),
    "opened": insert(t.attentions),
    "past_states": insert(t.past_states),
    "revised": update(t.attentions).where(
        t.attentions.c.ticket == bindparam("of_ticket"), t.attentions.c.number == bindparam("of_number")
    ),
    "diffs": text("INSERT INTO diffs VALUES (:ticket, :body) ON CONFLICT (ticket) DO UPDATE SET body = excluded.body"),
}
"""These write the rows that belong to one ticket, in the order that the foreign keys need."""
_SHARED_STATEMENTS: dict[str, ClauseElement] = {
    "lifted": delete(t.holds).where(t.holds.c.executor == bindparam("of_executor")),
    "holds": SET_HOLD,
    "suspended": text("INSERT INTO suspended_rules VALUES (:name, :reason) ON CONFLICT DO NOTHING"),
    "spending": text(
        "INSERT INTO spending (minute, executor, tokens, cost, seconds) "
        "VALUES (:minute, :executor, :tokens, :cost, :seconds) ON CONFLICT (minute, executor) DO UPDATE SET "
        + ", ".join(f"{name} = spending.{name} + excluded.{name}" for name in ("tokens", "cost", "seconds"))
    ),
    "events": insert(t.events).inline(),
}
"""These write to the tables in which all tickets' writes meet, so they run under the `events` lock."""


class Rows:
    """The rows that are waiting to be written, grouped by the statement that will write them."""

    def __init__(self, decoder: TicketDecoder) -> None:
        self._decoder = decoder
        self._rows: defaultdict[str, list[Row]] = defaultdict(list)
        self._tickets: dict[int, TicketState] = {}
        """If a ticket changes several times, only its last state is encoded."""

    def add(self, change: Change) -> None:
        ticket, rows = change.ticket, self._rows
        self._tickets[ticket.id] = ticket
        if ticket.revision == 1:
            title = ticket.shown_title()
            fixed = {"id": ticket.id, "title": title, "repo": ticket.spec.repo}
            family = ticket.relatives.family
            relatives = {"parent": ticket.relatives.parent, "root": family.root if family else None}
            rows["new"].append(fixed | relatives)
        spec = ticket.spec
        if change.is_edit or change.forgotten or change.restored or (ticket.revision == 1 and (spec.body or spec.data)):
            contents = Contents(body=spec.body, data=spec.data)
            rows["contents"].append({"ticket": ticket.id, "body": contents.model_dump_json()})
        if change.is_edit:
            rows["retitled"].append({"of_ticket": ticket.id, "title": ticket.shown_title()})
            rows["unlabelled"].append({"of_ticket": ticket.id})
        if ticket.revision == 1 or change.is_edit:
            rows["labels"] += [{"label": label, "ticket": ticket.id} for label in _folded(ticket.spec.labels)]
        if ticket.revision == 1 or change.has_new_words:
            rows["words"].append({"ticket": ticket.id, "words": words_of(ticket)})
        for upload in change.uploads:
            rows["files"].append({"digest": upload.digest, "content": upload.content})
        for table, items, last in (
            ("inputs", change.inputs, ticket.counts.inputs),
            ("journal", change.journal, ticket.counts.journal),
        ):
            for number, item in enumerate(items, last - len(items) + 1):
                rows[table].append({"ticket": ticket.id, "number": number, "body": to_json(item).decode()})
        for attention in change.opened:
            key = {"ticket": ticket.id, "number": attention.number}
            rows["opened"].append(key | _attention_row(attention) | {"opened_at": attention.opened_at.timestamp()})
            rows["past_states"].append(key | {"body": state_adapter().dump_json(ticket).decode()})
        for attention in change.revised:
            rows["revised"].append({"of_ticket": ticket.id, "of_number": attention.number, **_attention_row(attention)})
        for event in change.events:
            rows["events"].append(
                {
                    "ticket": ticket.id,
                    "number": event.number,
                    "at": event.at.timestamp(),
                    "type": event.type,
                    "attention": split_id(event.attention)[1] if event.attention else None,
                    "body": event.model_dump_json(),
                }
            )
        for watcher in change.watchers:
            rows["watchers"].append({"ticket": ticket.id, "watcher": watcher})
        for watcher in change.former_watchers:
            rows["unwatched"].append({"of_ticket": ticket.id, "of_watcher": watcher})
        if change.diff:
            rows["diffs"].append({"ticket": ticket.id, "body": change.diff.model_dump_json()})
        for name, reason in change.suspends.items():
            rows["suspended"].append({"name": name, "reason": reason})
        if change.lifts_hold:
            rows["lifted"].append({"of_executor": change.lifts_hold})
        if change.hold:
            rows["holds"].append(hold_row(change.hold))
        spent = change.spent
        if spent.tokens or spent.cost or spent.seconds:
            where = {"minute": minute_of(ticket.updated_at), "executor": ticket.spec.executor}
            rows["spending"].append(where | {"tokens": spent.tokens, "cost": spent.cost, "seconds": spent.seconds})

    def add_key(self, key: str, ticket: int) -> None:
        self._rows["keys"].append({"key": key, "ticket": ticket})

    def extend(self, other: "Rows") -> None:
        self._tickets |= other._tickets
        for table, rows in other._rows.items():
            self._rows[table] += rows

    async def write_tickets(self, connection: Connection) -> None:
        """Write the tickets' own rows so far, so that a later query in this transaction sees them."""
        latest = {it.id: _ticket_row(it, self._decoder.encode(it)) for it in self._tickets.values()}
        self._tickets = {}
        self._rows["new"] = [row | latest.pop(row["id"]) for row in self._rows["new"]]
        self._rows["changed"] = [row | {"of_ticket": number} for number, row in latest.items()]
        if "files" in self._rows:
            self._rows["files"] = list({row["digest"]: row for row in self._rows["files"]}.values())
        await self._write(connection, _TICKET_STATEMENTS)

    async def write(self, connection: Connection) -> None:
        """Write all the rows that are left. This is the last step before the commit."""
        await self.write_tickets(connection)
        if any(self._rows[table] for table in _SHARED_STATEMENTS):
            # This lock is taken last and held until the commit. Events are then committed in the order of their
            # positions, so that whoever follows them by position misses none.
            await connection.lock("events")
            await self._write(connection, _SHARED_STATEMENTS)

    async def _write(self, connection: Connection, statements: dict[str, ClauseElement]) -> None:
        for table, statement in statements.items():
            if rows := self._rows.pop(table, None):
                await connection.write(statement, rows)


def hold_row(hold: Hold) -> Row:
    return {"executor": hold.executor or "", "body": hold.model_dump_json()}


def words_of(ticket: TicketState) -> str:
    from schemas.text.words import words_to_store  # Its patterns are slow to compile, and most commands need none.

    return words_to_store(*ticket.shown_texts())


def _folded(labels: tuple[str, ...]) -> set[str]:
    return {label.casefold() for label in labels}


def _ticket_row(ticket: TicketState, body: str) -> Row:
    due = due_at(ticket)
    return {
        "executor": ticket.spec.executor,
        "phase": phase(ticket),
        "revision": ticket.revision,
        "place": place_in_queue(ticket),
        "step": next_step(ticket),
        "accepted_at": ticket.run.landing.accepted_at.timestamp() if ticket.run.landing else None,
        "host": ticket.run.host,
        "due_at": due.timestamp() if due else None,
        "owner": ticket.run.turn.owner if ticket.run.turn else None,
        "body": body,
    }


def _attention_row(attention: Attention) -> Row:
    closed_at = attention.closed_at.timestamp() if attention.closed_at else None
    return {"closed_at": closed_at, "body": attention.model_dump_json()}
