"""Changing one's mind about a ticket."""

import asyncio

import anyio
import pytest

from bide import Ask, BideError, Ready
from support.embedded import eventually, in_phase, running, script, settle
from support.repository import commit, in_a_worktree, writes

HOLD_PROD = 'rule = [{ name = "prod", on = "submit", label = "prod", strength = "hard" }]'


async def test_an_edit_is_in_history_and_in_every_list(open_app):
    app = await open_app(w=script(Ask(prompt="Which?")))
    await app.submit("Old", labels=["Keep", "Drop"])
    await settle(app)
    await asyncio.gather(
        app.edit(1, priority=3), app.edit(1, title="New", label=["keep", "新"], unlabel="DROP", by="me")
    )
    ticket = await app.show(1)
    assert (ticket.title, ticket.labels, ticket.priority) == ("New", ["Keep", "新"], 3)
    assert [len(await app.ls(label=label)) for label in ("keep", "新", "drop")] == [1, 1, 0]
    assert [(attention.id, attention.title) for attention in await app.inbox()] == [("1.1", "New")]
    (edited,) = [event for event in await app.log(1) if (event.type, event.by) == ("edited", "me")]
    assert edited.data["before"] == {"title": "Old", "labels": ["Keep", "Drop"]}


async def test_it_reaches_an_executor_that_has_started_and_answers_nothing(open_app):
    app = await open_app(w=(worker := script(Ask(prompt="Which?"), Ready())))
    await app.submit("Job", body="First")
    await app.edit(1, body="Second")
    await settle(app)
    assert (await app.edit(1, body="Third")).phase == "person/answer"
    await app.answer("1.1", "this one")
    await settle(app)
    first, (message, answer) = worker.seen
    assert first == [] and message["text"].endswith("# Job\n\nThird") and answer["values"] == {"text": "this one"}


async def test_a_new_body_sends_finished_work_back_and_a_new_title_does_not(open_app):
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("Job")
    await settle(app)
    assert (await app.edit(1, title="Better")).phase == "person/review"
    assert (await app.edit(1, body="And this")).phase == "working/queued"
    await settle(app)
    await app.edit(1, title="Best")
    assert (await app.approve("1.2")).phase == "ended/succeeded" and len(worker.seen) == 2


async def test_a_running_turn_is_interrupted_only_if_the_policy_now_wants_a_person(project, open_app):
    project.write("policy.toml", HOLD_PROD)
    app = await open_app(w=(worker := script(lambda turn: anyio.sleep_forever(), Ready())))
    await app.submit("Job")
    async with running(app):
        await eventually(lambda: worker.seen)
        assert (await app.edit(1, label="docs")).phase == "working"
        (asked,) = (await app.edit(1, label="prod")).attentions
        assert (asked.on, asked.rule, len(worker.seen)) == ("submit", "prod", 1)
        await app.approve(asked.id)
        await in_phase(app, 1, "person/review")


async def test_an_approval_of_a_submit_does_not_cover_what_it_is_changed_to(project, open_app):
    project.write("policy.toml", HOLD_PROD)
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("Job", labels=["prod"])
    await settle(app)
    await app.edit(1, body="Something else")
    with pytest.raises(BideError, match="the ticket was edited"):
        await app.approve("1.1")
    await app.approve("1.2")
    await app.edit(1, body="Something else again")
    assert (await settle(app)).attentions[0].on == "submit" and worker.seen == []


async def test_a_review_that_would_time_out_is_judged_by_the_new_labels(project, open_app, clock):
    rule = '[[rule]]\non = "ready"\nlabel = "prod"\nstrength = "hard"\n'
    project.write("policy.toml", f'{rule}[defaults.ready]\nstrength = "soft"\ntimeout = "1h"\non_timeout = "proceed"')
    app = await open_app(w=script(Ready()))
    await app.submit("Job")
    await settle(app)
    await app.edit(1, label="prod")
    clock.advance(hours=2)
    assert (await settle(app)).phase == "person/review"


async def test_another_executor_takes_it_unless_a_rule_refuses(project, open_app):
    project.write("policy.toml", 'rule = [{ name = "no", on = "submit", executor = "banned", refuse = true }]')
    app = await open_app(first=script(Ask(prompt="Which?")), second=(second := script(Ready())), banned=script())
    for _ in range(2):
        await app.submit("Job", executor="first")
    await app.edit(2, executor="Second")
    before = await settle(app)
    with pytest.raises(BideError, match="'no' refuses such a ticket"):
        await app.edit(1, executor="banned", title="Lost")
    assert await app.show(1) == before
    await app.edit(1, executor="second")
    assert (await settle(app)).phase == "person/review"
    not_started, (recap,) = second.seen
    assert not_started == [] and "Which?" in recap["reason"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "Say what to change"),
        ({"title": " "}, "title"),
        ({"unlabel": "x"}, "does not have the label 'x'"),
        ({"label": [str(number) for number in range(101)]}, "labels"),
        ({"priority": 10**9}, "priority"),
        ({"executor": "nobody"}, "nobody"),
        ({"executor": ""}, "executor"),
        ({"body": "x" * 3_000_000}, "2 MB"),
    ],
)
async def test_a_bad_edit_names_its_cause_and_changes_nothing(open_app, fields, cause):
    app = await open_app(w=script())
    before = await app.submit("Job")
    with pytest.raises(BideError, match=cause):
        await app.edit(1, **fields)
    assert await app.show(1) == before


async def test_an_ended_ticket_takes_no_edit_except_a_repeat(open_app):
    app = await open_app(w=script())
    await app.submit("Job", labels=["a"])
    await app.edit(1, unlabel="a", key="k")
    await app.stop(1)
    assert (await app.edit(1, unlabel="a", key="k")).repeated
    with pytest.raises(BideError, match="has ended"):
        await app.edit(1, title="Late")


async def test_a_review_waits_behind_the_approval_of_an_edit(project, open_app):
    project.write("policy.toml", HOLD_PROD)
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("Job")
    await settle(app)
    await app.edit(1, label="prod")
    assert [attention.on for attention in (await settle(app)).attentions] == ["submit"]
    await app.approve("1.2")
    assert (await settle(app)).phase == "person/review" and len(worker.seen) == 1

    await app.edit(1, title="Held again")
    await app.edit(1, body="New", unlabel="prod")
    assert (await settle(app)).phase == "person/review" and worker.seen[1][0]["text"].endswith("New")


async def test_a_new_body_sends_a_forks_work_back_too(open_app):
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("Job")
    await settle(app)
    await app.fork("1.1")
    await app.edit(2, body="New")
    assert (await settle(app, 2)).phase == "person/review" and worker.seen[1][-1]["text"].endswith("New")


async def test_work_that_a_rule_accepted_is_judged_again_under_new_labels(project, open_app):
    commit(project, {"a.txt": "a"})
    rule = '[[rule]]\non = "ready"\nlabel = "prod"\nstrength = "hard"\n'
    project.write("policy.toml", f'{rule}[defaults.ready]\nstrength = "none"')
    app = await open_app(w=(worker := in_a_worktree(writes({"a.txt": "new"}))))
    await app.submit("Job")
    project.write("a.txt", "in the way")
    assert (await settle(app)).phase in ("person/blocked", "person/failed")
    await app.edit(1, label="prod")
    project.write("a.txt", "a")
    assert (await settle(app)).phase == "person/review"
    assert (len(worker.seen), (project / "a.txt").read_text()) == (1, "a")


async def test_a_follow_up_goes_by_what_the_new_executor_can_read(project, open_app):
    project.write("bide.toml", '[executors.sh]\nkind = "shell"\ncommand = ["true"]')
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("Job", executor="sh")
    await settle(app)
    await app.retry(1, executor="w", say="Go on")
    await settle(app)
    assert worker.seen[0][-1]["text"] == "Go on"
    with pytest.raises(BideError, match="cannot read a message"):
        await app.retry(1, executor="sh", say="Again")
