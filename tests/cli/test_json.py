"""What scripts rely on: shapes, error codes and exit statuses."""

import pytest

from bide import Blocked, Ready
from support.steps import DEPLOY, act

TICKET = {"id", "key", "title", "body", "data", "executor", "labels", "phase", "state", "result", "attentions"}
ATTENTION = {"id", "ticket", "kind", "status", "prompt", "form", "action", "strength", "rule", "deadline"}


def test_submit_prints_the_ticket_and_the_same_key_returns_it_again(project, app):
    options = ["--body", "b", "--data", '{"n": 1}', "--label", "x", "--label", "y", "--priority", "-3", "--key", "k"]
    ticket = project.json("submit", "First", *options)
    assert ticket.keys() >= TICKET
    given = {"id": 1, "title": "First", "body": "b", "data": {"n": 1}, "labels": ["x", "y"], "priority": -3, "key": "k"}
    assert {name: ticket[name] for name in given} == given
    assert "nothing was done again. Ticket 1 " in project.bide("submit", "Second", "--key", "k").out


async def test_each_control_prints_the_ticket_as_it_left_it(project, app):
    await app.submit("A ticket")
    for words, phase in [
        (["pause", 1], "person/blocked"),
        (["note", 1, "Wakes nothing"], "person/blocked"),
        (["say", 1, "Nor does a machine", "--bot", "ci"], "person/blocked"),
        (["resume", "#1"], "working/queued"),
        (["stop", 1], "ended/cancelled"),
        (["wait", 1], "ended/cancelled"),
        (["retry", 1], "working/queued"),
    ]:
        ticket = project.json(*words)
        assert ticket.keys() >= TICKET and ticket["phase"] == phase, words


async def test_inbox_lists_the_attentions_that_show_has(project, ticket_that):
    await ticket_that(act(DEPLOY, []), labels=["ops"])
    await ticket_that(Ready())
    (attention,) = project.json("inbox", "--label", "ops")
    assert attention.keys() >= ATTENTION
    assert (attention["id"], attention["kind"], attention["action"]["args"]) == ("1.1", "approval", DEPLOY.args)
    assert project.json("show", "1.1")["attentions"] == [attention]


async def test_ls_leaves_out_ended_tickets_unless_asked(project, app):
    await app.submit("Open")
    await app.stop((await app.submit("Ended")).id)
    for options, ids in [([], [1]), (["--all"], [1, 2]), (["--phase", "ended"], [2]), (["--label", "none"], [])]:
        assert [ticket["id"] for ticket in project.json("ls", *options)] == ids


async def test_a_json_list_is_complete_and_a_short_table_says_so(project, app):
    for number in range(201):
        await app.submit(f"Ticket {number}")
    assert len(project.json("ls")) == 201
    assert "Only the first 200" in project.bide("ls").out


async def test_log_all_names_what_ran_and_what_allowed_it(project, app):
    await app.submit("A ticket")
    await app.run(until_idle=True)
    (event,) = project.json("log", "--all", "--tool", "shell", "--since", "1h")
    assert (event["ticket"], event["type"], event["by"]) == (1, "allowed", "rule default")
    assert project.json("log", "--all", "--tool", "sql") == []


async def test_each_refusal_has_its_code(project, app, ticket_that):
    await ticket_that(Blocked(reason="Stuck"))
    await app.stop(1)
    await app.submit("Queued")
    for code, *words in [
        ("not_found", "show", 9),
        ("not_found", "show", "1.9"),
        ("already_resolved", "approve", "1.1"),
        ("ticket_ended", "say", 1, "Hello"),
        ("invalid_input", "submit", "T", "--data", "{oops"),
        ("invalid_input", "ls", "--label", "\udcff"),
        ("too_large", "submit", "T", "--body", "x" * 2_100_000),
        ("timeout", "wait", 2, "--timeout", "0"),
    ]:
        error = project.refusal(*words)
        assert error.keys() == {"code", "message"} and error["code"] == code, error
    assert len(await app.ls(all=True)) == 2


async def test_a_reply_to_an_expired_attention_says_how_to_go_on(project, clock, open_app, ticket_that):
    project.write("policy.toml", '[[rule]]\nname = "brief"\non = "ready"\nstrength = "soft"\ntimeout = "1h"\n')
    await ticket_that(Ready())
    clock.advance(hours=2)
    await (await open_app()).run(until_idle=True)
    error = project.refusal("approve", "1.1")
    assert error["code"] == "expired" and "bide resume 1" in error["message"]


def test_without_json_a_refusal_goes_to_standard_error(project, app):
    refused = project.bide("show", 9, status=1)
    assert refused.out == "" and "no ticket 9" in refused.err and "bide ls" in refused.err


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["sumbit", "T"], "submit"),
        (["pause"], "--all"),
        (["resume", 1, "--executor", "ok"], "--all"),
        (["log", "--all", "--follow"], "one ticket"),
        (["say", "1.2", "Hello"], "1.2 is an Attention"),
        (["stop", "one"], "bide ls"),
    ],
)
def test_wrong_usage_exits_2(project, app, words, saying):
    wrong = project.bide(*words, status=2)
    assert wrong.out == "" and saying in wrong.err
