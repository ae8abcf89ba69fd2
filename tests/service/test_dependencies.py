"""Dependencies among the rows of a file, among children, and by an edit. Work also moves off a held executor."""

from datetime import timedelta

import pytest

from bide import Ask, Failed, Ready, Waiting
from executors.agents.tools import OWN_TOOLS
from schemas.values import parse
from support.embedded import script, settle
from support.steps import refused


def test_rows_name_each_other_by_key_in_any_order(project):
    project.write("bide.toml", '[executors.job]\nkind = "shell"\ncommand = ["true"]')
    project.bide("submit", "old")
    project.write("rows.csv", 'Key,Title,After\r\nui,UI,"API, #1"\r\napi,API,db\r\ndb,DB,\r\n')
    rows = project.json("submit", "--from", "rows.csv")
    assert [(it["title"], it["id"], it["after"]) for it in rows] == [("UI", 4, [1, 3]), ("API", 3, [2]), ("DB", 2, [])]
    project.write("rows.csv", "key,title,after\ndb,DB,\nmore,More,db\n")
    assert project.json("submit", "--from", "rows.csv")[1]["after"] == [2]
    for rows, cause in {"a,A,b\nb,B,a": "for ever", "a,A,a": "for ever", "a,A,nothing": "line 2"}.items():
        project.write("rows.csv", f"key,title,after\n{rows}\n")
        assert cause in project.refusal("submit", "--from", "rows.csv")["message"]
    assert len(project.json("ls")) == 5


async def test_an_edit_adds_and_removes_dependencies_and_refuses_a_cycle(database, open_app):
    app = await open_app(agent=script(Ask(prompt="?")))
    for title in "abc":
        await app.submit(title)
    await app.edit(1, after=2)
    await app.edit(2, after=3)
    for number, other in ((3, 1), (3, 3)):
        with refused("invalid_input", "for ever"):
            await app.edit(number, after=other)
    with refused("not_found"):
        await app.edit(1, after=9)
    assert (await settle(app)).waiting_for == "ticket 2"
    await app.stop(2)
    assert (await settle(app)).phase == "person/blocked"
    await app.edit(1, not_after=2)
    await app.retry(2)
    await app.stop(2)
    ticket = await settle(app)
    assert (ticket.phase, ticket.after, ticket.inputs) == ("person/answer", [], 0)
    assert (await app.edit(1, after=2)).after == [2]


async def test_a_child_waits_for_its_sibling(open_app):
    async def spawns(turn):
        if turn.ticket.id > 1:
            return Ask(prompt="?")
        await turn.spawn("first", key="a")
        await turn.spawn("second", key="b", after=["a"])
        for unknown in ("z", 1):
            with refused("invalid_input", "not one of this ticket's children"):
                await turn.spawn("third", key="c", after=[unknown])
        return Waiting()

    app = await open_app(agent=script(spawns))
    await app.submit("job")
    assert (await settle(app, 3)).waiting_for == "ticket 2"


def test_a_tool_refuses_an_argument_that_it_does_not_know():
    with refused("invalid_input", "depends_on: unknown field"):
        parse(OWN_TOOLS["spawn"], {"title": "t", "key": "k", "depends_on": ["a"]}, "spawn")


@pytest.mark.parametrize(
    ("outcome", "executor", "phase"),
    [
        ('strength = "none"', "spare", "person/review"),
        ('strength = "hard"', "spare", "person/answer"),
        ("refuse = true", "usual", "working/queued"),
    ],
)
async def test_queued_work_falls_back_while_its_executor_is_held(open_app, project, clock, outcome, executor, phase):
    project.write("policy.toml", f'[[rule]]\nname = "spare"\non = "submit"\nexecutor = "spare"\n{outcome}')
    usual, spare = (
        script(Failed(error="No quota", retry_at=clock() + timedelta(hours=1)), fallback="spare"),
        script(Ready()),
    )
    app = await open_app(slots=1, usual=usual, spare=spare)
    for title in "ab":
        await app.submit(title, executor="usual")
    await settle(app)
    assert [(it.executor, it.phase) for it in await app.ls()] == [(executor, phase)] * 2
    assert len(usual.seen) == 1
    if phase == "person/review":
        assert ["No quota" in told["reason"] for inputs in spare.seen for told in inputs] == [True]


def test_a_fallback_must_be_able_to_take_the_work(project):
    project.write("bide.toml", '[executors.job]\nkind = "shell"\ncommand = ["true"]\nfallback = ["nobody"]')
    assert "fallback: 'nobody'" in project.refusal("ls")["message"]
