"""Each format's database, with a ticket in every phase, opens and finishes. Never change one that was released."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from orchestrator.store.migrate import HEAD
from schemas.tickets import Phase
from support.embedded import settle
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
        await app._store.copy_from(None)
    tickets = await app.ls(all=True)
    assert {ticket.phase for ticket in tickets} == set(get_args(Phase))
    assert sum([len(await app.log(ticket.id)) for ticket in tickets]) == events
    assert (await app.submit("again", key="person/answer", executor="flow")).phase == "person/answer"
    for ticket in tickets:
        if ticket.phase in ("ended/failed", "ended/cancelled"):
            await app.retry(ticket.id)
        elif ticket.phase == "idle":
            await app.say(ticket.id, "go")
    while await settle(app) and (inbox := await app.inbox()):
        for attention in inbox:
            await (app.answer(attention.id, "yes") if attention.kind == "question" else app.approve(attention.id))
    ended = await app.ls(all=True)
    assert {ticket.phase for ticket in ended} == {"ended/succeeded"}
    assert {ticket.title: ticket.result for ticket in ended if ticket.executor == "flow"}["person/answer"] == "stored"
