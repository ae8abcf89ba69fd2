"""`bide digest`, and `Orchestrator.digest`."""

from datetime import timedelta

import pytest
from rich.cells import cell_len

from bide import Ask, Failed, Ready
from support.embedded import script, settle
from support.repository import accept, commit, in_a_worktree, writes

LISTS = ("landed", "waiting", "failed", "running", "finished", "stopped")


def tickets_in(digest):
    return {name: [item["ticket"] for item in digest[name]] for name in LISTS if digest[name]}


def costing(cost, report):
    async def step(turn):
        await turn.usage(1000, cost)
        return report

    return script(step)


async def test_each_ticket_is_in_the_list_for_what_became_of_it(database, project, app, open_app):
    commit(project, {"a.txt": "a"})
    executors = {"asks": costing(0.25, Ask(prompt="Which?")), "fails": costing(1.5, Failed(error="No\nluck"))}
    app = await open_app(lands=in_a_worktree(writes({"a.txt": "b"})), **executors)
    for executor in ("lands", "asks", "fails", "ok", "ok"):
        await app.submit("A ticket", executor=executor)
    await app.stop(5)
    await accept(app)
    await app.submit("Queued", executor="ok")

    digest = project.json("digest")
    expected = {"landed": [1], "waiting": [2], "failed": [3], "finished": [4], "stopped": [5], "running": [6]}
    assert tickets_in(digest) == expected
    assert digest["landed"][0]["text"].startswith("merged into main") and digest["failed"][0]["text"] == "No luck"
    assert {"attention": "2.1", "kind": "question", "cost": 0.25}.items() <= digest["waiting"][0].items()
    assert (digest["cost"], digest["executors"]["fails"]) == (1.75, {"tokens": 1000, "cost": 1.5})
    assert [sum(point[name] for point in digest["series"]) for name in ("cost", "reviews", "landed")] == [1.75, 1, 1]
    printed = project.bide("digest")
    assert "1 landed, 1 waiting, 1 failed, 1 under way, cost 1.75" in printed.out and "No scheduler" in printed.err


async def test_what_ended_or_was_spent_earlier_is_left_out_and_what_still_waits_is_not(app, open_app, clock):
    app = await open_app(asks=costing(2, Ask(prompt="Which?")))
    for executor in ("asks", "ok", "ok"):
        await app.submit("A ticket", executor=executor)
    await app.stop(3)
    await settle(app)
    clock.advance(hours=13)
    await app.retry(3)
    recent, longer = await app.digest(), await app.digest(timedelta(days=90))
    assert (tickets_in(recent.model_dump()), recent.cost) == ({"waiting": [1], "running": [3]}, 0)
    assert (tickets_in(longer.model_dump()), longer.cost) == ({"waiting": [1], "running": [3], "finished": [2]}, 2)
    assert (recent.step_seconds, len(recent.series)) == (1800, 25) and len(longer.series) <= 30


async def test_fifty_tickets_fit_one_screen_and_their_text_stays_text(app, open_app, terminal):
    reports = {"asks": Ask(prompt="Which?\n" * 99), "fails": Failed(error="Bad " * 99), "done": Ready()}
    app = await open_app(**{name: costing(0.5, report) for name, report in reports.items()})
    for number in range(50):
        await app.submit("[bold]\x1b[2J" + "很长" * 40, executor=[*reports, "ok"][number % 4])
    await settle(app)
    screen = terminal("digest", LINES="24").finish()
    lines = screen.text.splitlines()
    assert len(lines) <= 22 and max(map(cell_len, lines)) <= 80 and "\x1b[2J" not in screen.raw
    assert "Waiting for you: 25 (question 13, review 12), 20 not shown" in lines and "[bold]" in screen.text


@pytest.mark.parametrize("since", ["soon", "2999-01-01", "2020-13-01"])
def test_a_time_that_makes_no_sense_is_refused(project, app, since):
    assert project.refusal("digest", "--since", since)["code"] == "invalid_input"
