"""Which ticket runs when, and what holds it back."""

from collections import Counter
from datetime import timedelta

import anyio

from bide import Ask, Failed, Ready
from support.embedded import eventually, running, script, settle
from support.steps import Held


def recorder(started):
    async def step(turn):
        started.append(turn.ticket.title)
        return Ask(prompt="?")

    return step


async def test_released_tickets_go_first_then_priority_then_age(open_app):
    app = await open_app(slots=1, worker=script(recorder(started := [])))
    await app.submit("released", priority=-5)
    await settle(app)
    for title, priority in [("old", 0), ("new", 0), ("urgent", 9)]:
        await app.submit(title, priority=priority)
    await app.answer("1.1", "go")
    await settle(app)
    assert started[1:] == ["released", "urgent", "old", "new"]


async def test_slots_bound_all_turns_and_each_executors_own(open_app):
    live, most = Counter(), Counter()

    async def step(turn):
        for name in (turn.ticket.title, "all"):
            live[name] += 1
            most[name] = max(most[name], live[name])
        await eventually(lambda: most["all"] == 3)
        live.subtract([turn.ticket.title, "all"])
        return Ready()

    app = await open_app(slots=3, narrow=script(step, slots=1), wide=script(step))
    for name in ["narrow"] * 6 + ["wide"] * 6:
        await app.submit(name, executor=name)
    await settle(app)
    assert (most["all"], most["narrow"], len(await app.inbox())) == (3, 1, 12)


async def test_schedulers_that_share_a_database_run_each_ticket_once(open_app):
    started = []
    apps = [await open_app(worker=script(recorder(started))) for _ in range(3)]
    for number in range(60):
        await apps[0].submit(str(number))
    async with anyio.create_task_group() as tasks:
        for app in apps:
            tasks.start_soon(settle, app)
    assert sorted(map(int, started)) == list(range(60))


async def test_a_spent_quota_holds_one_executor_across_a_restart_and_costs_no_retries(open_app, clock):
    spent = script(Failed(error="quota", retry_at=clock() + timedelta(hours=5)), Ready(), retries=0)
    executors = {"spent": spent, "other": script(Ready())}
    app = await open_app(slots=1, **executors)
    for name in ["spent"] * 20 + ["other"]:
        await app.submit("job", executor=name)
    await settle(app)
    app = await open_app(**executors)
    assert "quota" in (await settle(app, 20)).waiting_for
    assert (len(spent.seen), [attention.ticket for attention in await app.inbox()]) == (1, [21])
    clock.advance(hours=5, seconds=1)
    await settle(app)
    assert len(await app.ls(phase="person/review")) == 21


async def test_the_days_budget_holds_everything_until_tomorrow(open_app, project, clock):
    async def spend(turn):
        await turn.usage(cost=6)
        return Ready()

    project.write("bide.toml", "[budget]\ncost = 10")
    app = await open_app(slots=1, worker=script(spend))
    for _ in range(3):
        await app.submit("job")
    assert "budget" in (await settle(app, 3)).waiting_for
    clock.advance(days=1)
    assert (await settle(app, 3)).phase == "person/review"


async def test_pause_all_interrupts_every_turn_and_holds_work_until_resumed(open_app, project):
    project.write("bide.toml", "")
    app = await open_app(worker=(worker := script(held := Held(), Ready())))
    await app.submit("job")

    async def is_held():
        return "paused by" in ((await app.show(1)).waiting_for or "")

    async with running(app):
        await held.entered.wait()
        project.bide("pause", "--all")
        await eventually(is_held)
    assert "All work is held" in project.bide("ls").out
    assert ((await settle(app)).phase, len(worker.seen)) == ("working/queued", 1)
    project.bide("resume", "--all")
    assert (await settle(app)).phase == "person/review"
    assert [item["type"] for item in worker.seen[1]] == ["recovery"]
