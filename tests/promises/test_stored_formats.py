"""Each format's database, with a ticket in every phase, opens and finishes. Never change one that was released."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from orchestrator.store.migrate import HEAD
from schemas.tickets import Phase
from support.embedded import service_of, settle, store_of
from support.every_phase import EXECUTORS

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("format", sorted({HEAD, *(file.stem for file in FORMATS.glob("*.sql"))}))
async def test_it_opens_whole_and_every_ticket_finishes(database, project, open_app, format):
    (project / ".bide").mkdir()
    with closing(sqlite3.connect(project / ".bide/bide.db")) as stored:
        stored.executescript(f"PRAGMA journal_mode=WAL; {(FORMATS / f'{format}.sql').read_text()}")
        (events,) = stored.execute("SELECT count(*) FROM events").fetchone()
    app = await open_app(**EXECUTORS)
    if database == "postgres":
        await store_of(app).copy_from(None)
    tickets = await app.ls(all=True)
    assert {ticket.phase for ticket in tickets} == set(get_args(Phase))
    assert sum([len(await app.log(ticket.id)) for ticket in tickets]) == events
    assert [ticket.title for ticket in await app.ls(search="Answer")] == ["person/answer"]
    assert (await app.submit("again", key="person/answer", executor="flow")).phase == "person/answer"
    for ticket in tickets:
        if ticket.phase in ("ended/failed", "ended/cancelled"):
            await app.retry(ticket.id)
        elif ticket.phase == "idle":
            await app.say(ticket.id, "go")
    while await settle(app) and (inbox := await app.inbox()):
        for attention in inbox:
            if attention.kind in ("blocked", "failed", "delivery"):
                await app.resume(attention.ticket)
            else:
                await (app.answer(attention.id, "yes") if attention.kind == "question" else app.approve(attention.id))
    ended = await app.ls(all=True)
    assert {ticket.phase for ticket in ended} == {"ended/succeeded"}
    assert {ticket.title: ticket.result for ticket in ended if ticket.executor == "flow"}["person/answer"] == "stored"


def write_first_format(file, *changes):
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file, isolation_level=None)) as stored:
        stored.executescript(f"PRAGMA journal_mode=WAL; {(FORMATS / '0001.sql').read_text()}")
        for change in changes:
            assert stored.execute(change).rowcount


async def test_a_backup_in_an_older_format_is_restored_and_left_as_it_is(database, project, open_app):
    write_first_format(backup := project / "old.db")
    before, app = backup.read_bytes(), await open_app(**EXECUTORS)
    assert await store_of(app).copy_from(backup) == len(await app.ls(all=True)) == 12
    assert backup.read_bytes() == before


async def test_what_the_first_format_left_to_names_is_kept_and_an_infinite_cost_is_mended(project, open_app):
    write_first_format(
        project / ".bide/bide.db",
        "UPDATE tickets SET body = json_set(body, '$.usage.cost', null, '$.used.cost', null) WHERE title = 'idle'",
        "UPDATE tickets SET body = json_set(body, '$.setup.kind', 'shell') WHERE title = 'working'",
    )
    app = await open_app(**EXECUTORS)
    tickets = {ticket.title: ticket for ticket in await app.ls(all=True)}
    assert tickets["idle"].usage.cost == 0
    assert (await app.say(tickets["working"].id, "A shell command cannot read this.")).unread == 0
    answered = await service_of(app).inbox.attention(f"{tickets['person/delivery'].id}.1")
    assert answered.closed_by_kind == "person" and (await app.fork(answered.id)).phase == "person/answer"
