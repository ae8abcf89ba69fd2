"""What a round trip writes: how many commits it takes, and what it leaves alone."""

import sys

from sqlalchemy import text

from bide import Ask
from support.embedded import eventually, in_phase, running, script, settle, start, store_of


async def test_a_verdict_and_a_claim_share_the_commit_that_calls_for_them(database, open_app, project):
    app = await open_app(worker=script(Ask(prompt="?")))

    async def shares_one():
        # The events of one commit have the same time. A scheduler that has just been woken does not know its queue.
        ticket = await app.wait((await app.submit("job")).id)
        times = {event.type: event.at for event in reversed(await app.log(ticket.id))}
        assert times["reported"] == times["asked"]
        return times["submitted"] == times["judged"] == times["started"]

    async with running(app):
        assert await eventually(shares_one)


async def test_the_body_and_the_data_are_apart_from_the_row_and_follow_an_edit(database, open_app):
    app = await open_app(worker=script(Ask(prompt="?")))
    await app.submit("job", body="long " * 1000, data={"rows": [1]})
    ticket = await settle(app)
    assert (ticket.body, ticket.data) == ("long " * 1000, {"rows": [1]})
    ((row,),) = await store_of(app)._database.read(text("SELECT body FROM tickets"))
    assert "long" not in row and "rows" not in row
    await app.edit(1, body="")
    fork = await app.show((await app.fork("1.1")).id)
    assert ((await app.show(1)).body, fork.body, fork.data) == ("", ticket.body, ticket.data)


async def test_an_embedded_flow_has_no_folder_until_something_would_use_it(open_app, project):
    app = await start(open_app, lambda job: job.ask("Why?"))
    assert not (project.work / "workspaces/1").exists()
    await app.answer("1.1", "because")
    project.write("flow.py", "async def run(job):\n    return await job.ask('Why?')")
    project.write(
        "bide.toml", f'[executors.flow]\nkind = "python"\ntarget = "flow.py:run"\npython = "{sys.executable}"'
    )
    app = await open_app()
    async with running(app):
        assert (await in_phase(app, 1, "person/review")).result == "because"
    assert (project.work / "workspaces/1").is_dir()
