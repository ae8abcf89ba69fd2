from bide import Ask, Ready
from support.embedded import script, settle


async def test_stats_count_only_their_period(project, open_app, clock):
    async def costly(turn):
        await turn.usage(1000, 0.5)
        return Ready()

    project.write("bide.toml", "")
    project.write("policy.toml", '[[rule]]\nname = "look"\non = "ready"\nstrength = "hard"')
    app = await open_app(agent=script(Ask(prompt="?"), costly))
    clock.advance(days=-3)
    await app.submit("job")
    await settle(app)
    clock.advance(days=2)
    await app.answer("1.1", "yes")
    await settle(app)
    await app.approve("1.2")
    week, lately, today = (project.json("stats", "--since", since) for since in ("7d", "2d", "1h"))
    assert (week["finished"], week["interruptions_per_ticket"], week["executors"]["agent"]["tokens"]) == (1, 2, 1000)
    assert [round(found["waiting_seconds"] / 3600) for found in (week, lately, today)] == [48, 24, 0]
    assert lately["rules"] == [{"rule": "look", "on": "ready", "interruptions": 1}]
    assert (today["finished"], today["executors"]) == (0, {})
    assert "finished had 2.0 on average" in project.bide("stats", "--since", "2020-01-01").out
