"""Values that cannot be stored are refused, and a row that cannot be read harms no other ticket."""

import anyio
import pytest
from sqlalchemy import text

from bide import Ask, Ready
from support.embedded import script, settle, store_of
from support.steps import refused


@pytest.mark.parametrize(
    "usage", [{"cost": float("inf")}, {"cost": float("nan")}, {"tokens": 10**30}, {"cost": "much"}]
)
async def test_an_impossible_usage_fails_its_own_turn(open_app, usage):
    async def flow(job):
        await job.usage(**usage)

    app = await open_app(flow=flow)
    await app.submit("job")
    assert f"The usage: {next(iter(usage))}" in (await settle(app)).attentions[0].prompt
    assert [ticket.usage.cost for ticket in await app.ls()] == [0]


async def test_a_row_that_cannot_be_read_is_named_and_the_others_go_on(database, open_app, caplog):
    app = await open_app(slots=1, worker=script(Ask(prompt="?"), Ask(prompt="?"), Ready()))
    for _ in range(2):
        await app.submit("waits")
    await settle(app)
    await app.answer("1.1", "so it is queued")
    await app.submit("has yet to be judged")
    await app.submit("waits for the second", after=2)
    await store_of(app)._writer.execute(text("UPDATE tickets SET body = '{\"id\": 1}' WHERE id IN (1, 3, 4)"))

    async def write_to_the_broken_one():
        with refused("store_error", "row of ticket 1 cannot be read"):
            await app.note(1, "hello")

    async with anyio.create_task_group() as one_batch:
        one_batch.start_soon(write_to_the_broken_one)
        one_batch.start_soon(app.answer, "2.1", "yes")
    assert (await settle(app, 2)).phase == "person/review"
    assert [ticket.id for ticket in await app.ls(limit=1)] == [2] and "row of ticket 3 cannot be read" in caplog.text
    assert (await app.approve("2.2")).phase == "ended/succeeded"
