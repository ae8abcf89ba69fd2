"""Removes an ended ticket's passwords from its inputs, its journal and its past states, and puts them back."""

import json

from pydantic_core import to_json
from sqlalchemy import Integer, Table, bindparam, delete, select, update

from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.masking import mask, mask_fields, restore
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Connection

_OF, _NUMBER = bindparam("of_ticket", type_=Integer), bindparam("of_number", type_=Integer)
_TABLES = (t.inputs, t.journal, t.past_states)
_READ = {table: select(table.c.number, table.c.body).where(table.c.ticket == _OF) for table in _TABLES}
_REWRITE = {table: update(table).where(table.c.ticket == _OF, table.c.number == _NUMBER) for table in _TABLES}
_DROP_STATE = delete(t.past_states).where(t.past_states.c.ticket == _OF, t.past_states.c.number == _NUMBER)


async def rewrite_passwords(connection: Connection, change: Change) -> None:
    of = {"of_ticket": change.ticket.id}
    for table in (t.inputs, t.journal):
        stored = await connection.fetch(_READ[table], of)
        found = [(number, body, _rewritten(body, table, change)) for number, body in stored]
        if rows := [of | {"of_number": number, "body": new} for number, old, new in found if new != old]:
            await connection.write(_REWRITE[table], rows)
    # A fork from one of these would have the password, or would go on without it, so there is to be none.
    states = [(number, json.loads(body)) for number, body in await connection.fetch(_READ[t.past_states], of)]
    if rows := [of | {"of_number": number} for number, it in states if it.get("secrets") or it.get("forgotten")]:
        await connection.write(_DROP_STATE, rows)
    connection.erase_old_versions()


def _rewritten(body: str, table: Table, change: Change) -> str:
    if change.restored:
        return restore(body, change.restored)
    stored = json.loads(body)
    if table is t.journal:
        return to_json(mask(stored, change.forgotten)).decode()
    # Another ticket's result is given again if this one starts over, and that ticket has it anyway.
    result = {"result": stored["result"]} if "result" in stored else {}
    return to_json(mask_fields(stored, change.forgotten) | result).decode()
