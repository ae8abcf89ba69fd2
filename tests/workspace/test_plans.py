"""A ticket that plans or answers keeps nothing that it changes, and a plan's tickets land by themselves."""

from pathlib import Path

import pytest

from bide import Ask, Planned, Ready
from support.embedded import script, settle
from support.repository import accept, git, in_a_worktree, runs, writes
from support.steps import refused

MESS = "echo mess > a.txt; echo mess > new.txt; git add -A; git commit -qm mess"
IN_PLACE = {"workspace": "project", "on_accept": "keep"}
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


ONE = [{"key": "a", "title": "a"}]


@pytest.mark.parametrize("executor", ["agent", "other"])
async def test_its_tickets_land_after_the_one_that_it_is_built_on(open_app, project, executor):
    tickets = [{"key": "a", "title": "a", "executor": executor}]
    app = await open_app(agent=planner(Planned(text="Plan", tickets=tickets)), other=planner())
    await app.submit("below", executor="agent")
    await app.submit("job", plan=True, on=1, executor="agent")
    await accept(app, 2)
    assert ((await app.show(3)).on, (await app.show(3)).after) == (([1], []) if executor == "agent" else ([], [1]))
    await accept(app, 1)
    await accept(app, 3)
    assert "below" in (project / "a").read_text() and not await app.ls()


async def test_it_does_not_plan_again_when_it_goes_on_without_the_one_below(open_app):
    app = await open_app(agent=planner(Planned(text="Plan", tickets=ONE)))
    await app.submit("below")
    await app.submit("job", plan=True, on=1)
    await accept(app, 2)
    await app.stop(1)
    await settle(app)
    for number in (2, 3):
        await app.resume(number)
    await accept(app, 3)
    assert (await app.show(2)).phase == "ended/succeeded"


async def test_it_and_its_tickets_have_the_kept_work_of_a_dependency(open_app):
    plans = runs("test -e below", Planned(text="Plan", tickets=ONE))
    app = await open_app(agent=in_a_worktree(writes({"below": "x"}), plans, runs("cp below a"), on_accept="keep"))
    await app.submit("below")
    await app.submit("job", plan=True, after=1)
    for number in (1, 2):
        await accept(app, number)
    assert (await app.show(3)).attentions[0].work.changes.paths == ("a",)


async def test_only_a_persons_message_or_a_new_body_has_it_plan_again(open_app):
    app = await open_app(agent=planner(Planned(text="Plan", tickets=ONE), Planned(text="Again")))
    await app.submit("job", plan=True)
    await accept(app)
    await app.say(1, "CI is green", bot="ci")
    await app.edit(1, title="A better title")
    assert (await settle(app)).phase == "idle"
    await app.edit(1, body="Do more")
    assert (await settle(app)).attentions[0].prompt == "Again"


async def test_a_plans_password_is_masked_and_comes_back_when_its_ticket_is_retried(open_app, project):
    form = {"type": "object", "properties": {"word": {"type": "string", "format": "password"}}}
    tickets = [{"key": "a", "title": "a", "body": "Use hunter22"}]
    works = planner().steps[0]
    plan = Planned(text="It is hunter22", tickets=tickets)
    app = await open_app(agent=in_a_worktree(Ask(prompt="?", form=form), plan, works))
    await app.submit("job", plan=True)
    await settle(app)
    await app.answer("1.1", {"word": "hunter22"})
    assert "hunter22" not in (await settle(app)).model_dump_json()
    await app.approve("1.2", edit={"text": "It is still ********[word]"})
    assert "hunter22" not in (await app.show(2)).model_dump_json()
    await app.stop(2)
    await app.retry(2)
    await app.answer((await settle(app, 2)).attentions[0].id, {"word": "hunter22"})
    await accept(app, 2)
    assert (project / "a").read_text().endswith("It is still hunter22")


@pytest.mark.parametrize("is_approved", [False, True])
async def test_another_executor_that_works_in_the_project_can_take_over(open_app, project, is_approved):
    app = await open_app(agent=planner(Planned(text="One"), **IN_PLACE), other=planner(Planned(text="Two"), **IN_PLACE))
    await app.submit("job", plan=True, executor="agent")
    await settle(app)
    if is_approved:
        await app.approve("1.1")
    await app.retry(1, executor="other")
    await (settle if is_approved else accept)(app)
    assert (project / "job").read_text().endswith("One" if is_approved else "Two")


async def test_a_fixed_command_cannot_take_over_the_planning(open_app, project):
    project.write("bide.toml", '[executors.fixed]\nkind = "shell"\ncommand = ["true"]\nworkspace = "worktree"')
    app = await open_app(agent=planner())
    await app.submit("job", plan=True, executor="agent")
    with refused("invalid_input", "cannot plan"):
        await app.retry(1, executor="fixed")


@pytest.mark.parametrize("workspace", ["project", "directory", "worktree"])
async def test_one_that_is_stopped_while_it_plans_is_pruned_retried_and_forked(open_app, project, workspace):
    steps = writes({"notes": "x"}, Ask(prompt="?")), Planned(text="Plan"), runs("test ! -e notes; touch done")
    app = await open_app(agent=script(*steps, workspace=workspace))
    await app.submit("job", plan=True)
    await settle(app)
    await app.stop(1)
    assert [it["removed"] for it in project.json("prune")] == [True]
    await app.retry(1)
    await app.fork((await settle(app)).attentions[0].id)
    for number in (1, 2):
        assert Path((await accept(app, number)).workspace, "done").exists()
    assert len(git(project.folder, "worktree", "list").split("\n")) == (3 if workspace == "worktree" else 1)


async def test_a_flow_plans_is_sent_back_and_then_works(open_app):
    async def flow(job):
        return await job.step(job.ticket.mode, lambda: f"Its {job.ticket.mode}")

    app = await open_app(flow=flow)
    await app.submit("job", plan=True)
    assert (await settle(app)).attentions[0].prompt == "Its plan"
    await app.reject("1.1", note="Again")
    await accept(app)
    assert (await accept(app)).result == "Its work"


async def test_a_flow_answers_a_second_question_afresh(open_app):
    async def flow(job):
        return await job.step("read", next, answers)

    answers = iter(["First", "Second"])
    app = await open_app(flow=flow)
    await app.ask("What?")
    assert (await settle(app)).result == "First"
    await app.retry(1, say="And why?")
    assert (await settle(app)).result == "Second"
