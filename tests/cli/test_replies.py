"""`answer`, `approve` and `reject`, and who may use them."""

import json
import sys

from bide import Blocked, Ready
from support.embedded import script, settle
from support.steps import DEPLOY, act

FIELDS = {"colour": {"enum": ["red", "blue"]}, "size": {"type": "integer"}}


async def test_a_wrong_answer_names_the_cause_and_leaves_the_question_open(project, asking):
    await asking(**FIELDS)
    for words, cause in [
        (["colour=green", "size=1"], "one of: red, blue"),
        (["colour=red", "size=big"], "a whole number"),
        (["color=red", "size=1"], "Did you mean 'colour'?"),
        (["--values", '{"colour": "red"}'], "size is required"),
    ]:
        error = project.refusal("answer", "1.1", *words)
        assert error["code"] == "invalid_answer" and cause in error["message"]
        assert "1.1 is still open: bide answer 1.1 colour=" in error["message"]
    assert project.json("answer", "1.1", "Colour= BLUE ", "--values", '{"size": 2}')["state"] == {
        "colour": "blue",
        "size": 2,
    }


async def test_a_reply_to_a_ticket_number_lists_its_attentions_and_changes_nothing(project, app, ticket_that):
    before = await ticket_that(Ready(summary="Done"))
    assert "1.1 (review) Done" in project.bide("approve", 1, status=1).err
    assert await app.show(1) == before


async def test_of_twenty_answers_at_once_one_wins_and_the_others_learn_which(project, app, asking):
    await asking()
    racers = [project.start("answer", "1.1", f"racer {number}.", "--json") for number in range(20)]
    winner, *losers = sorted((racer.wait() for racer in racers), key=lambda racer: racer.status)
    assert winner.status == 0
    for loser in losers:
        assert (loser.status, loser.json["error"]["code"]) == (1, "already_resolved")
        assert f"racer {racers.index(winner)}." in loser.json["error"]["message"]
    assert (await app.show(1)).inputs == 1


async def test_an_edit_keeps_each_type_and_is_what_runs(project, open_app, ticket_that):
    await ticket_that(act(DEPLOY, []))
    assert "must stay a number" in project.refusal("approve", "1.1", "--edit", "replicas=many")["message"]
    project.bide("approve", "1.1", "--edit", "replicas=5", "--edit", "target=7")
    ran = []
    await settle(await open_app(scripted=script(act(DEPLOY, ran))))
    assert ran == [{"target": "7", "replicas": 5}]


async def test_a_rejected_review_goes_back_with_the_note_unchanged(project, open_app, ticket_that):
    await ticket_that(Ready())
    project.bide("reject", "1.1", "--note", " [b]再来[/b] $HOME ")
    await settle(await open_app(scripted=(executor := script(Ready()))))
    assert [(item["approved"], item["note"]) for item in executor.seen[0]] == [(False, " [b]再来[/b] $HOME ")]


async def test_a_password_is_never_printed(project, asking):
    await asking(token={"type": "string", "format": "password", "minLength": 10})
    refused = project.bide("answer", "1.1", "hunter2", status=1)
    printed = [project.bide("answer", "1.1", "hunter2-hunter2", "--json"), project.bide("log", 1, "--json")]
    assert all("hunter2" not in command.out + command.err for command in [refused, *printed])


async def test_an_executor_cannot_speak_as_a_person(project, app, ticket_that):
    blocked = await ticket_that(Blocked(reason="Stuck"))
    command = json.dumps([sys.executable, "-m", "orchestrator.ui.cli.main", "say", "1", "Go on", "--json"])
    project.write("bide.toml", f'[executors.sly]\nkind = "shell"\nworkspace = "project"\ncommand = {command}')
    await app.submit("Release the other")
    for attention in (await settle(app, 2)).attentions:
        if attention.action:
            await app.approve(attention.id)
    assert (await settle(app, 2)).phase == "person/failed"
    assert any('"code": "not_a_person"' in event.text for event in await app.log(2))
    for words in (["approve", "1.1"], ["answer", "1.1", "Go on"], ["resume", 1]):
        assert project.refusal(*words, env={"BIDE_TICKET": "2"})["code"] == "not_a_person"
    assert await app.show(1) == blocked


async def test_a_key_and_what_was_seen_guard_a_command(project, app, ticket_that):
    seen = (await ticket_that(Ready())).events
    first = project.bide("approve", "1.1", "--key", "k", "--note", "Thanks")
    assert "The executor does not get it" in first.err
    assert "used before" in project.bide("approve", "1.1", "--key", "k").out
    error = project.refusal("retry", 1, "--seen", seen)
    assert (
        error["code"] == "out_of_date"
        and "has ended (succeeded)" in error["message"]
        and "bide show 1" in error["message"]
    )
