"""One writer groups commits, and loses none."""

import anyio
import pytest

from bide import Action, BideError, Ready
from support.embedded import script, settle

pytestmark = pytest.mark.usefixtures("database")


async def test_no_acknowledged_write_is_lost_between_writers(open_app):
    apps = [await open_app(worker=script(Ready())) for _ in range(4)]
    await apps[0].submit("job")
    async with anyio.create_task_group() as tasks:
        for number in range(200):
            tasks.start_soon(apps[number % 4].note, 1, str(number))
            tasks.start_soon(apps[number % 4].submit, str(number))
    notes = (await apps[0].log(1))[1:]
    assert sorted(int(event.text) for event in notes) == list(range(200))
    assert [event.number for event in notes] == list(range(2, 202))
    assert [ticket.id for ticket in await apps[0].ls()] == list(range(1, 202))


async def test_a_refusal_fails_its_own_command_and_no_other_in_the_commit(open_app):
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    codes = []

    async def note(ticket):
        try:
            await app.note(ticket, "text")
        except BideError as error:
            codes.append(error.code)

    async with anyio.create_task_group() as tasks:
        for ticket in (1, 99, 1, 2**70):
            tasks.start_soon(note, ticket)
    assert (codes, len(await app.log(1))) == (["not_found"] * 2, 3)


async def test_a_caller_that_is_cancelled_leaves_the_writer_working(open_app):
    app = await open_app(worker=script(Ready()))
    await app.submit("job")
    for number in range(30):
        with anyio.move_on_after(number / 10_000):
            await app.note(1, "maybe")
    await app.note(1, "certainly")
    assert (await app.log(1))[-1].text == "certainly"


async def test_a_caller_cannot_alter_a_ticket_that_is_kept_in_memory(open_app):
    state, args = {"list": [1]}, {"paths": ["a"]}

    async def acts(turn):
        await turn.checkpoint(state)
        await turn.gate(Action(tool="deploy", args=args))

    app = await open_app(w=script(acts))
    await app.submit("job")
    shown = await settle(app)
    for changed in (state["list"], args["paths"], shown.state["list"], shown.attentions[0].action.args["paths"]):
        changed.append("more")
    again = await app.show(1)
    assert (again.state, again.attentions[0].action.args) == ({"list": [1]}, {"paths": ["a"]})
