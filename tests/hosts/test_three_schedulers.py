import signal
import subprocess
import sys
from contextlib import suppress

import anyio

from bide import BideError
from schemas.actors import Actor
from schemas.events import EventFilter
from schemas.tickets import NewTicket
from support import host as worker
from support.embedded import eventually, service_of, store_of

TICKETS = 1000


async def test_one_killed_one_frozen_and_the_database_restarted(host, open_on, postgres):
    killed, frozen, steady = hosts = [host(name, "5s") for name in ("killed", "frozen", "steady")]
    for checkout in hosts:
        checkout.write("policy.toml", '[defaults.ready]\nstrength = "none"')
    app = await open_on(steady, **worker.EXECUTORS)
    reads, acknowledged = store_of(app).reads, set()
    schedulers = {one: subprocess.Popen([sys.executable, "-P", worker.__file__], cwd=one.folder) for one in hosts}

    async def answer(attention):
        with suppress(BideError):
            await app.answer(attention.id, f"for {attention.ticket}")
            acknowledged.add(attention.id)

    async def keep_answering():
        while True:
            async with anyio.create_task_group() as answers:
                for attention in await app.inbox(limit=50):
                    answers.start_soon(answer, attention)
            await anyio.sleep(0.1)

    async def submit(count):
        await store_of(app).submit([NewTicket(title="a", executor="w")] * count, Actor("person", "test"))

    async def in_mid_turn(checkout, number):
        checkout.write("hold", "")
        await submit(TICKETS // 4)
        await eventually((checkout / "holding").exists)
        schedulers[checkout].send_signal(number)
        (checkout / "hold").unlink()

    async def holds(condition):
        while not await condition():
            await anyio.sleep(0.2)

    async def schedulers_are(count):
        return len(await service_of(app).admin.schedulers()) == count

    async def finished(count):
        return (await reads.counts()).get("ended/succeeded", 0) >= count

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep_answering)
            await holds(lambda: schedulers_are(3))
            await in_mid_turn(killed, signal.SIGKILL)
            await in_mid_turn(frozen, signal.SIGSTOP)
            await holds(lambda: finished(TICKETS // 2))
            schedulers[frozen].send_signal(signal.SIGCONT)
            await holds(lambda: schedulers_are(2))
            await submit(TICKETS // 2)
            await holds(lambda: finished(TICKETS * 6 // 10))
            postgres.crash()
            await anyio.to_thread.run_sync(postgres.start)
            await holds(lambda: finished(TICKETS))
            tasks.cancel_scope.cancel()
        assert [scheduler.poll() for scheduler in schedulers.values()] == [-signal.SIGKILL, None, None]
    finally:
        for scheduler in schedulers.values():
            scheduler.kill()
            scheduler.wait()

    tickets = await app.ls(all=True)
    assert [ticket.result for ticket in tickets] == [[f"for {number}"] for number in range(1, TICKETS + 1)]
    live, answered, taken_over = {}, set(), 0
    events = [event async for batch in service_of(app).feed.read(0, EventFilter()) for event in batch.events]
    for event in events:
        if event.type == "started":
            assert live.setdefault(event.ticket, event.text) == event.text
        elif event.type == "progressed":
            assert live.get(event.ticket) == event.text
        elif event.type in ("reported", "interrupted"):
            del live[event.ticket]
            taken_over += event.data.get("how") == "crashed"
        elif event.type == "answered":
            answered.add(event.attention)
    assert acknowledged <= answered and len(answered) == TICKETS and taken_over >= 2
