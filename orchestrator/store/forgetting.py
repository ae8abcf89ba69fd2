"""Removes a succeeded ticket's passwords from its inputs, its journal and its past states."""

import json

from pydantic_core import to_json
from sqlalchemy import Integer, Table, bindparam, delete, select, update

from orchestrator.lifecycle.masking import Secrets, mask, mask_fields
from orchestrator.store import tables as t
from orchestrator.store.database import Connection

_OF, _NUMBER = bindparam("of_ticket", type_=Integer), bindparam("of_number", type_=Integer)
_TABLES = (t.inputs, t.journal, t.past_states)
_READ = {table: select(table.c.number, table.c.body).where(table.c.ticket == _OF) for table in _TABLES}
_REWRITE = {table: update(table).where(table.c.ticket == _OF, table.c.number == _NUMBER) for table in _TABLES}
_DROP_STATE = delete(t.past_states).where(t.past_states.c.ticket == _OF, t.past_states.c.number == _NUMBER)


async def forget(connection: Connection, ticket: int, secrets: Secrets) -> None:
    for table in (t.inputs, t.journal):
        await _rewrite(connection, table, ticket, secrets)
    # A fork from one of these would go on without the password, so there is to be none.
    states = await connection.fetch(_READ[t.past_states], {"of_ticket": ticket})
    rows = [{"of_ticket": ticket, "of_number": number} for number, body in states if json.loads(body).get("secrets")]
    if rows:
        await connection.write(_DROP_STATE, rows)
    connection.erase_old_versions()


async def _rewrite(connection: Connection, table: Table, ticket: int, secrets: Secrets) -> None:
    rows = []
    for number, body in await connection.fetch(_READ[table], {"of_ticket": ticket}):
        stored = json.loads(body)
        if table is t.inputs:
            # Another ticket's result is given again if this one starts over, and that ticket has it anyway.
            masked = mask_fields(stored, secrets) | ({"result": stored["result"]} if "result" in stored else {})
        else:
            masked = mask(stored, secrets)
        if masked != stored:
            rows.append({"of_ticket": ticket, "of_number": number, "body": to_json(masked).decode()})
    if rows:
        await connection.write(_REWRITE[table], rows)
