from pathlib import Path

from bide import Action, Ask, Ready
from support.embedded import script, settle
from support.repository import commit, git, in_a_worktree, writes
from support.steps import DEPLOY, act, refused


async def test_a_fork_is_answered_differently_and_repeats_no_step(project, open_app):
    ran = []

    async def flow(job):
        await job.act("mail", {"to": "all"}, ran.append)
        colour = await job.ask("Which colour?")
        await job.act("mail", {"to": colour}, ran.append)
        return colour

    project.write("bide.toml", "")
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')
    app = await open_app(flow=flow)
    await app.submit("job", key="k")
    await settle(app)
    await app.answer("1.1", "red")
    original, history = await settle(app), await app.log(1)
    said = project.bide("fork", "1.1").out
    assert '"all"}\n' in said and '"red"} (after that point' in said and "The files of its directory" in said
    await app.answer("2.1", "blue")
    assert (await settle(app, 2)).result == "blue" and [mail["to"] for mail in ran] == ["all", "red", "blue"]
    assert (await app.show(1), await app.log(1)) == (original, history)


async def test_a_fork_has_the_worktree_of_that_moment_on_its_own_branch(project, open_app):
    commit(project, {"a": ""})
    app = await open_app(
        w=in_a_worktree(writes({"a": "then"}, Ask(prompt="?")), writes({"a": "later"}), writes({"b": ""}))
    )
    await app.submit("job")
    await settle(app)
    await app.answer("1.1", "x")
    original, fork = await settle(app), await app.fork("1.1")
    assert Path(fork.workspace, "a").read_text() == "then" and fork.branch != original.branch
    await app.answer("2.1", "y")
    assert (await settle(app, 2)).attentions[0].work.changes.paths == ("a", "b")
    await app.approve((await app.fork("1.2")).attentions[0].id)
    assert (await settle(app, 3)).phase == "ended/succeeded" and git(project.folder, "show", "main:a") == "later"


async def test_an_unused_approval_does_not_carry_over(open_app):
    ran = []
    app = await open_app(w=script(act(DEPLOY, ran), act(Action(tool="other"), ran), act(DEPLOY, ran)))
    await app.submit("job")
    await settle(app)
    await app.approve("1.1")
    await settle(app)
    await app.fork("1.2")
    await app.approve("2.1")
    assert ((await settle(app, 2)).attentions[0].action, ran) == (DEPLOY, [])


async def test_a_fork_hears_of_the_children_that_it_was_waiting_for(open_app):
    async def flow(job):
        child = await job.spawn("Part", executor="worker")
        return [await job.ask("?"), (await job.join(child)).result]

    app = await open_app(flow=flow, worker=script(Ready(result=7)))
    await app.submit("job", executor="flow")
    await settle(app)
    await app.fork("1.1")
    await app.answer("3.1", "x")
    assert (await settle(app, 3)).phase == "idle"
    await app.approve("2.1")
    assert (await settle(app, 3)).result == ["x", 7]


async def test_it_takes_an_attention_that_exists(open_app):
    app = await open_app(w=script(Ask(prompt="?")))
    await app.submit("job")
    await settle(app)
    with refused("invalid_input", "from 1.1"):
        await app.fork("1")
    with refused("not_found"):
        await app.fork("1.2")
