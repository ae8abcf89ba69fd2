"""A ticket that plans or answers keeps nothing that it changes, and a plan's tickets land by themselves."""

import pytest

from bide import Ask, Planned, Ready
from support.embedded import script, settle
from support.repository import accept, git, in_a_worktree, runs, writes
from support.steps import refused

MESS = "echo mess > a.txt; echo mess > new.txt; git add -A; git commit -qm mess"
THREE = [
    {"key": "last", "title": "c", "after": ["first", "second"]},
    {"key": "first", "title": "a"},
    {"key": "second", "title": "b"},
]


def planner(*plans, **settings):
    """It makes a mess while it plans. Its work is a file that is named as its ticket, and lists what it found."""
    plans = list(plans)

    async def step(turn):
        if turn.ticket.mode != "work":
            assert (turn.workspace / "a.txt").read_text() == "a\n"
            return await runs(MESS, plans.pop(0))(turn)
        found = sorted(path.name for path in turn.workspace.iterdir() if not path.name.startswith("."))
        return await writes({turn.ticket.title: f"{' '.join(found)}\n{turn.ticket.plan}"})(turn)

    return in_a_worktree(step, **settings)


async def test_a_plan_is_sent_back_edited_and_then_carried_out_in_a_fresh_workspace(open_app, project):
    agent = planner(Planned(text="First"), Planned(text="Second"), prepare=["touch", ".git-prepared"])
    app = await open_app(agent=agent)
    await app.submit("job", plan=True)
    ticket = await settle(app)
    assert (ticket.phase, ticket.attentions[0].kind, ticket.attentions[0].prompt) == ("person/review", "plan", "First")
    assert git(project.folder, "log", "--all", "--format=%s") == "Change a.txt, b.txt, .gitignore"
    await app.reject("1.1", note="Smaller")
    await settle(app)
    assert agent.seen[1][0] | {"comments": 0} == {
        "type": "decision",
        "attention": "1.1",
        "approved": False,
        "note": "Smaller",
        "plan": "First",
        "comments": 0,
    }
    with refused("invalid_answer", "text"):
        await app.approve("1.2", edit={"text": " "})
    await app.approve("1.2", edit={"text": "Edited"})
    assert (await accept(app)).phase == "ended/succeeded"
    assert (project / "job").read_text() == "a.txt b.txt\nEdited" and (project / "a.txt").read_text() == "a\n"
    assert agent.seen[2][0]["plan"] == "Edited"


@pytest.mark.parametrize("on_accept", ["merge", "squash"])
async def test_its_tickets_are_made_on_approval_get_through_a_night_and_land_in_order(open_app, project, on_accept):
    app = await open_app(agent=planner(Planned(text="Plan", tickets=THREE), on_accept=on_accept))
    await app.submit("job", plan=True, labels=["x"])
    await settle(app)
    assert len(await app.ls()) == 1
    await app.approve("1.1")
    assert (await settle(app)).phase == "idle"
    parts = (await app.ls())[1:]
    assert [(it.title, it.on, it.labels, it.phase) for it in parts] == [
        *[(name, [], ["x"], "person/review") for name in "ab"],
        ("c", [2, 3], ["x"], "person/review"),
    ]
    assert parts[2].attentions[0].work.changes.paths == ("c",)
    for number in (4, 2):
        await accept(app, number)
    assert (project / "a").exists() and not (project / "c").exists()
    await accept(app, 3)
    assert (project / "c").read_text() == "a a.txt b b.txt\nPlan"
    assert [(it.phase, len(it.attentions)) for it in await app.ls(all=True)] == [("ended/succeeded", 0)] * 4


async def test_its_tickets_are_judged_and_one_that_is_stopped_comes_to_a_person(open_app, project):
    project.write("policy.toml", '[[rule]]\nname = "no"\non = "submit"\nexecutor = "other"\nrefuse = true')
    tickets = [{"key": "a", "title": "a"}, {"key": "b", "title": "b", "executor": "other"}]
    app = await open_app(agent=planner(Planned(text="Plan", tickets=tickets)), other=planner())
    await app.submit("job", plan=True, executor="agent")
    await accept(app)
    assert (await app.show(3)).phase == "ended/cancelled"
    await accept(app, 2)
    assert "did not succeed: 3" in (await app.show(1)).attentions[0].prompt
    assert (await app.resume(1)).phase == "ended/succeeded"


async def test_a_rule_can_approve_a_plan_and_one_for_finished_work_cannot(open_app, project):
    project.write(
        "policy.toml",
        '[defaults.ready]\nstrength = "none"\n[[rule]]\nname = "p"\non = "plan"\nlabel = "go"\nstrength = "none"',
    )
    app = await open_app(slots=1, agent=planner(Ready(summary="In prose"), Planned(text="Plan", tickets=THREE)))
    await app.submit("waits", plan=True, priority=1)
    assert (await settle(app)).attentions[0].plan.text == "In prose"
    await app.submit("goes", plan=True, labels=["go"])
    assert (await settle(app, 2)).phase == "ended/succeeded" and (project / "c").exists()


@pytest.mark.parametrize(
    ("tickets", "cause"),
    [
        ([{"key": "a", "title": "a", "after": ["b"]}, {"key": "b", "title": "b", "after": "a"}], "for ever"),
        ([{"key": "a", "title": "a", "after": ["z"]}], "no ticket has the key 'z'"),
        ([{"key": "a", "title": "a"}] * 2, "two have the key"),
        ([{"key": "a", "title": "a", "executor": "nobody"}], "no executor 'nobody'"),
        ([{"key": "a", "title": "a", "depends": []}], "unknown field"),
    ],
)
async def test_an_edit_that_makes_no_sense_leaves_the_plan_open(open_app, tickets, cause):
    app = await open_app(agent=planner(Planned(text="Plan")))
    await app.submit("job", plan=True)
    await settle(app)
    with pytest.raises(Exception, match=cause):
        await app.approve("1.1", edit={"tickets": tickets})
    assert [it.phase for it in await app.ls()] == ["person/review"]


@pytest.mark.parametrize("workspace", ["project", "directory", "worktree"])
async def test_a_question_is_answered_with_no_review_and_can_be_followed_up(open_app, project, workspace):
    settings = {} if workspace == "project" else {"prepare": ["false"], "on_accept": ["false"]}
    agent = script(runs(f"grep -x a a.txt; {MESS}", Ready(summary="It says a.")), workspace=workspace, **settings)
    app = await open_app(agent=agent)
    await app.ask("What is in a.txt?\nBe brief.")
    ticket = await settle(app)
    assert (ticket.phase, ticket.summary, ticket.mode) == ("ended/succeeded", "It says a.", "ask")
    await app.retry(1, say="And why?")
    assert (await settle(app)).phase == "ended/succeeded" and agent.seen[1][0]["text"] == "And why?"
    assert git(project.folder, "log", "--all", "--format=%s") == "Change a.txt, b.txt, .gitignore"
    assert (
        git(project.folder, "status", "--porcelain") == ""
        and len(git(project.folder, "worktree", "list").split("\n")) == 1
    )


async def test_outside_a_repository_it_reads_a_copy_of_the_project(open_app, project):
    (project / ".git").rename(project.folder.parent / "moved")
    app = await open_app(agent=script(runs("grep -x a a.txt; echo mess > a.txt"), workspace="project"))
    await app.ask("What?")
    assert (await settle(app)).phase == "ended/succeeded" and (project / "a.txt").read_text() == "a\n"


async def test_its_notes_last_while_it_asks_and_it_cannot_spawn(open_app):
    async def spawns(turn):
        assert (turn.workspace / "notes").exists()
        with refused("invalid_input", "plan's tickets"):
            await turn.spawn("child", key="k")
        return Planned(text="Plan")

    app = await open_app(agent=in_a_worktree(writes({"notes": "x"}, Ask(prompt="Which?")), spawns))
    await app.submit("job", plan=True)
    await settle(app)
    await app.say(1, "That")
    assert (await settle(app)).attentions[0].kind == "plan"


async def test_a_plan_that_nobody_asked_for_fails(open_app):
    app = await open_app(agent=in_a_worktree(Planned(text="Plan")))
    await app.submit("job")
    assert "mode is work" in (await settle(app)).attentions[0].prompt
