import anyio

from bide import Ready
from support.embedded import eventually, running, script
from support.steps import texts


async def test_say_now_resumes_at_once_from_the_checkpoint_and_costs_no_retry(open_app):
    async def long(turn):
        await turn.checkpoint({"done": 1}, ["a step"])
        await anyio.sleep_forever()

    async def resumed(turn):
        return Ready(result=[turn.state, turn.journal])

    async def checkpointed():
        return (await app.show(1)).state

    app = await open_app(w=(worker := script(long, resumed, retries=0)))
    await app.submit("job")
    async with running(app):
        await eventually(checkpointed)
        await app.say(1, "Stop, use tabs", now=True)
        ticket = await app.wait(1)
    assert (ticket.phase, ticket.result) == ("person/review", [{"done": 1}, ["a step"]])
    assert texts(worker.seen[1]) == ["Stop, use tabs"]
