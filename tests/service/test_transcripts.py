import anyio

from bide import Ready
from support.embedded import eventually, running, script, settle, store_of


async def test_it_can_be_read_while_the_turn_runs_and_does_not_rewrite_the_ticket(open_app):
    may_speak, may_end = anyio.Event(), anyio.Event()

    async def talks(turn):
        await turn.checkpoint({"started": True})
        await may_speak.wait()
        turn.transcribe("call", "make", call="c")
        turn.transcribe("result", "it broke", call="c", failed=True)
        await may_end.wait()
        return Ready()

    app = await open_app(agent=script(talks))
    await app.submit("job", body="x" * 1_000_000)

    async def has_started():
        return (await app.show(1)).state

    async with running(app):
        await eventually(has_started)
        before = await store_of(app).reads.ticket(1)
        may_speak.set()
        made, got = await eventually(lambda: app.transcript(1))
        assert await store_of(app).reads.ticket(1) == before
        may_end.set()
        await app.wait(1)
    assert (made.text, got.text, got.failed, got.call) == ("make", "it broke", True, made.call)
    assert await app.transcript(1, after=made.position) == [got]


async def test_a_flood_keeps_its_start_and_its_end(open_app):
    async def floods(turn):
        turn.transcribe("result", "y" * 1_000_000)
        for number in range(20_000):
            turn.transcribe("text", f"{number} {'x' * 200}")
        return Ready()

    app = await open_app(agent=script(floods))
    await app.submit("job")
    await settle(app)
    texts = [entry.text for entry in await app.transcript(1)]
    assert len(texts[0]) < 8100 and texts[1].startswith("0 ") and texts[-1].startswith("19999 ")
    assert sum(map(len, texts)) < 1_500_000 and sum("entries are left out" in text for text in texts) == 1
    assert sum("The end of the rest follows when the turn ends" in text for text in texts) == 1


async def test_following_it_prints_every_turn_and_ends_with_the_ticket(project, open_app):
    async def talks(turn):
        turn.transcribe("text", f"Turn with {len(turn.inputs)} inputs\n\x1b[2J[bold]")
        return Ready()

    app = await open_app(agent=script(talks))
    await app.submit("job")
    assert "No agent has said anything" in project.bide("transcript", 1).out
    assert project.refusal("transcript", 2)["code"] == "not_found"
    following = project.start("transcript", 1, "--follow")
    await settle(app)
    await eventually(lambda: "Turn with 0 inputs" in following.out)
    await app.reject("1.1", note="Again")
    await settle(app)
    await app.approve("1.2")
    assert following.wait().status == 0 and "Turn with 1 inputs" in following.out
    assert "\x1b" not in following.out and "[bold]" in following.out


async def test_history_says_at_once_that_output_has_reached_its_limit(open_app):
    async def floods(turn):
        for number in range(150):
            await turn.progress(f"{number} " + "x" * 7000)
        return Ready()

    app = await open_app(agent=script(floods))
    await app.submit("Flood")
    await settle(app)
    said, rest = [event.text for event in await app.log(1) if event.type in ("progressed", "printed")][-2:]
    assert "The end of the rest follows when the turn ends" in said and "\n149 x" in rest
