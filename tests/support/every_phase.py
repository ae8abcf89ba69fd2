"""A ticket in each phase. `python -m support.every_phase`, in tests/, prints this format's database as SQL."""

import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import get_args

import anyio

from bide import Ask, LaunchError, Orchestrator, Ready
from executors.python.executor import Function
from schemas.tickets import Phase
from support.embedded import eventually, in_phase, running, script, store_of

MAKING = __name__ == "__main__"
NOT_DUMPED = re.compile(
    r"PRAGMA|(INSERT INTO|CREATE TABLE) ['\"]ticket_words_index|INSERT INTO (\"schedulers|sqlite_master)"
)
POLICY = """
rule = [
  { on = "ready", label = "ended/succeeded", strength = "none" },
  { on = "failed", label = "ended/failed", strength = "stop" },
  { on = "delivery", strength = "hard" },
]
"""


async def flow(job):
    made = await job.step("first", lambda: "stored" if MAKING else "run again")
    match job.ticket.title:
        case "person/answer":
            await job.ask("Go on?")
        case "approval":
            await job.act("deploy", {"to": "staging"}, lambda _: None, diff="-old\n+new")
        case "person/blocked":
            await job.blocked("Stuck.")
        case "idle":
            await job.receive()
        case "person/failed" | "ended/failed" if MAKING:
            raise ValueError("It broke.")
        case "working" | "ended/cancelled" if MAKING:
            await anyio.sleep_forever()
    return made


async def vanished(_):
    if MAKING:
        raise LaunchError("The program is gone.")
    return Ready()


EXECUTORS = {
    "flow": Function(function=flow, workspace="project"),
    "program": script(*[Ask(prompt="Go on?")] * MAKING, vanished, workspace="project"),
}


async def stored(app, ticket, fact):
    return fact(await store_of(app).reads.ticket(ticket))


async def make(folder):
    (folder / "policy.toml").write_text(POLICY)
    async with Orchestrator.open(folder, executors=EXECUTORS, slots=1) as app, running(app):
        for name in ["approval", *sorted(get_args(Phase))]:
            executor = "program" if name == "person/delivery" else "flow"
            ticket = await app.submit(name, executor=executor, labels=[name], key=name, by="test")
            if name == "ended/cancelled":
                await app.stop(ticket.id, by="test")
            elif name == "person/delivery":
                await app.answer((await app.wait(ticket.id)).attentions[0].id, "yes", by="test")
            await in_phase(app, ticket.id, "person/answer" if name == "approval" else name)
        # The last two tickets are only where they should stay once one has run its step, and the other been judged.
        working, queued = (await app.ls(phase="working"))[:2]
        await eventually(lambda: stored(app, working.id, lambda state: state.counts.journal))
        await eventually(lambda: stored(app, queued.id, lambda state: state.pending.admitted))
        with closing(sqlite3.connect(folder / ".bide/bide.db", isolation_level=None)) as database:
            database.execute("BEGIN")
            lines = [line for line in database.iterdump() if not NOT_DUMPED.match(line)]
            (index,) = database.execute("SELECT sql FROM sqlite_master WHERE name = 'ticket_words_index'").fetchone()
    # Python's dump of a full-text index cannot be loaded, so the index is made afresh.
    lines += [f"{index};", "INSERT INTO ticket_words_index (ticket_words_index) VALUES ('rebuild');"]
    return "\n".join(lines).replace(str(folder), "/project").replace(str(Path(__file__).parents[2]), "")


if MAKING:
    with tempfile.TemporaryDirectory() as scratch:
        print(anyio.run(make, Path(scratch).resolve()))
