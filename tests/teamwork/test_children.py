import shlex
import shutil
import sys
from pathlib import Path

import pytest

from bide import Ask, Ready, Waiting
from support.embedded import script, settle
from support.repository import commit, git, in_a_worktree, writes

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def workers_need_no_review(project):
    project.write("policy.toml", '[[rule]]\non = "ready"\nexecutor = "worker"\nstrength = "none"')


async def planner(job):
    for number in range(job.ticket.data["parts"]):
        await job.spawn(f"Part {number}", executor="worker", data={"n": number})
    return [child.result for child in await job.join()]


async def worker(job):
    return job.ticket.data["n"] * 2


async def phases(app):
    return [ticket.phase for ticket in await app.ls(all=True)]


async def test_a_thousand_children_finish_on_one_slot_and_wake_the_parent_once(open_app):
    app = await open_app(slots=1, planner=planner, worker=worker)
    await app.submit("Plan", executor="planner", data={"parts": 1000})
    ticket = await settle(app)
    assert (ticket.result, ticket.turns) == (list(range(0, 2000, 2)), 2)


async def test_a_waiting_child_holds_up_no_sibling_and_is_stopped_with_its_parent(open_app, project):
    app = await open_app(slots=1, planner=planner, worker=script(Ask(prompt="?"), Ready()))
    await app.submit("Plan", executor="planner", data={"parts": 3}, labels=["big"])
    await settle(app)
    assert await phases(app) == ["idle", "person/answer", "ended/succeeded", "ended/succeeded"]
    assert len(await app.ls(label="big", all=True)) == 4
    project.write("bide.toml", "")
    assert "├ Part 0" in project.bide("show", 1).out and "└ Part 0" in project.bide("ls").out
    await app.stop(1)
    assert ((await phases(app))[1], await app.inbox()) == ("ended/cancelled", [])


async def test_a_replayed_turn_makes_no_duplicates(open_app):
    async def spawn_and_crash(turn):
        await turn.spawn("Part", key="a", executor="worker")
        raise RuntimeError

    app = await open_app(planner=script(spawn_and_crash), worker=script(Ready()))
    await app.submit("Plan", executor="planner")
    await settle(app)
    await app.resume(1)
    assert (await settle(app)).turns == 2 and len(await phases(app)) == 2


async def test_a_child_is_a_submit_signal(open_app, project):
    project.write("policy.toml", '[[rule]]\non = "submit"\nexecutor = "worker"\nrefuse = true')
    app = await open_app(planner=planner, worker=worker)
    await app.submit("Plan", executor="planner", data={"parts": 1})
    assert (await settle(app)).result == [None] and (await phases(app))[1] == "ended/cancelled"


async def test_a_tree_shares_its_limits_and_asks_once(open_app, project):
    project.write("bide.toml", "[limits]\nturns = 5")
    app = await open_app(slots=1, planner=planner, worker=worker)
    await app.submit("Plan", executor="planner", data={"parts": 8})
    await settle(app)
    (asked,) = await app.inbox()
    assert "ticket 1's tree" in asked.prompt and (await phases(app)).count("ended/succeeded") == 4
    await app.resume(asked.ticket)
    assert (await settle(app)).phase == "person/review"


@pytest.mark.parametrize(("limit", "tickets"), [("depth = 2", 3), ("children = 1", 2)])
async def test_a_tree_is_bounded(open_app, project, limit, tickets):
    async def again(job):
        await job.join(await job.spawn("Again"))

    project.write("bide.toml", f"[limits]\n{limit}")
    app = await open_app(again=again)
    await app.submit("First")
    assert f"limits.{limit.replace('=', 'is')}" in (await settle(app, tickets)).attentions[0].prompt
    assert len(await phases(app)) == tickets


async def test_children_start_from_their_parents_work_and_merge_into_it(open_app, project):
    async def split(turn):
        (turn.workspace / "plan").write_text("the plan\n")
        for key in "ab":
            await turn.spawn(key, key=key, executor="worker")
        return Waiting(outcomes=2)

    async def part(turn):
        name = turn.ticket.title
        return await writes({name: (turn.workspace / "plan").read_text(), "shared": f"{name}\n"})(turn)

    commit(project, {"shared": ""})
    parent = in_a_worktree(split, writes({}), writes({"shared": "a and b\n"}))
    app = await open_app(planner=parent, worker=in_a_worktree(part))
    await app.submit("Plan", executor="planner")
    (review,) = (await settle(app)).attentions
    assert review.work.changes.paths == ("a", "b", "plan", "shared") and not (project / "a").exists()
    assert "conflicts in: shared" in parent.seen[1][-1]["reason"] and "Conflict markers" in parent.seen[2][0]["reason"]
    await app.approve(review.id)
    await settle(app)
    assert git(project.folder, "show", "main:b") == "the plan"


def test_a_program_spawns_over_stdio(project):
    project.write(
        "bot.py",
        """
        import json
        if inputs := json.loads(input())["inputs"]:
            print(json.dumps({"type": "ready", "result": inputs[0]}))
        else:
            print('{"type": "spawn", "title": "Part", "key": "a", "executor": "worker"}', flush=True)
            assert json.loads(input()) == {"type": "spawned", "ticket": 2}
            print('{"type": "waiting"}')
        """,
    )
    bot = f'executors.bot = {{ kind = "stdio", command = ["{sys.executable}", "bot.py"] }}'
    project.write("bide.toml", f'{bot}\nexecutors.worker = {{ kind = "shell", command = ["true"] }}')
    project.bide("submit", "Plan", "--executor", "bot")
    assert project.settle()["result"].items() >= {"type": "child", "ticket": 2, "phase": "ended/succeeded"}.items()


def test_the_example(project):
    shutil.copytree(ROOT / "examples/handbook", project.folder, dirs_exist_ok=True, ignore=lambda *_: [".bide"])
    steps = (ROOT / "docs/teamwork.md").read_text().partition("cd examples/handbook\n")[2].partition("```")[0]
    for step in steps.splitlines():
        project.bide(*shlex.split(step)[1:])
    ticket = project.json("show", 1)
    assert ticket["phase"] == "ended/succeeded"
    assert ticket["result"]["pages"] == [
        "Run the installer.",
        "Back up, then install again.",
        "Write to the help desk.",
    ]
