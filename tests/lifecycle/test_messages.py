"""What a message does in each phase."""

import pytest

from bide import Ask, Blocked, Failed, Ready, Waiting
from executors.shell import Shell
from orchestrator.lifecycle.commands import Accepted, CutShort
from orchestrator.lifecycle.draft import NotOpen
from support.life import BOT, Life, waiting_at
from support.steps import COLOUR, DEPLOY, refused, texts

WAITS = {
    "person/blocked": Blocked(reason="no key"),
    "person/failed": Failed(error="boom"),
    "person/review": Ready(),
    "person/answer": Ask(prompt="Colour?", form=COLOUR),
}


@pytest.mark.parametrize("phase", WAITS)
def test_a_persons_message_releases_the_ticket_in_place(phase):
    life = waiting_at(WAITS[phase].model_copy(update={"state": {"kept": 1}}))
    assert life.phase == phase
    life.say("go on")
    assert (life.open, life.ticket.state) == ([], {"kept": 1})
    assert life.claim() == [{"type": "message", "text": "go on", "by": "ops", "human": True, "attachments": []}]


@pytest.mark.parametrize("phase", WAITS)
def test_a_machines_message_and_a_note_release_nothing(phase):
    life = waiting_at(WAITS[phase])
    life.say("build is green", by=BOT)
    life.note("looking into it")
    assert life.phase == phase
    life.say("go on")
    assert texts(life.claim()) == ["build is green", "go on"]


def test_a_message_answers_a_plain_question():
    life = waiting_at(Ask(prompt="Name?"))
    life.say("orders")
    assert life.claim() == [{"type": "answer", "attention": "1.1", "values": {"text": "orders"}}]


def test_a_message_never_approves():
    life = Life()
    life.wait_on(DEPLOY)
    life.say("yes")
    life.wait_on(DEPLOY)
    assert life.open == ["1.2"]
    with pytest.raises(NotOpen):
        life.approve(1)


def test_at_a_submit_approval_a_message_is_only_stored():
    life = Life('[defaults.submit]\nstrength = "hard"')
    life.say("be careful")
    life.retry()
    assert life.open == ["1.1"]
    life.approve(1)
    assert texts(life.claim()) == ["be careful"]


@pytest.mark.parametrize("sender", [{}, {"by": BOT}])
def test_any_message_wakes_an_idle_ticket(sender):
    life = waiting_at(Waiting())
    assert (life.phase, life.ticket.wakes_on_message) == ("idle", True)
    life.say("now", **sender)
    assert life.phase == "working/queued"


@pytest.mark.parametrize("sender", [{}, {"by": BOT}])
def test_an_ended_ticket_refuses_messages_and_points_to_retry(sender):
    life = Life()
    life.stop()
    with refused("ticket_ended") as caught:
        life.say("hello", **sender)
    assert (caught.value.remedy, caught.value.ticket) == ("retry", 1)


@pytest.mark.parametrize("report", [Blocked(reason="stuck"), Failed(error="boom"), Ready(), Waiting()])
def test_a_report_made_without_reading_a_persons_message_is_not_judged(report):
    life = Life()
    life.claim()
    life.say("use the other key")
    life.report(report)
    assert (life.open, texts(life.claim())) == ([], ["use the other key"])


def test_a_message_unread_at_a_question_travels_with_the_reply():
    life = Life()
    life.claim()
    life.say("hurry")
    life.report(Ask(prompt="Colour?", form=COLOUR))
    life.answer(1, {"colour": "red"})
    assert [item["type"] for item in life.claim()] == ["message", "answer"]


def approved(**setup):
    life = waiting_at(Ready(), '[defaults.ready]\nstrength = "hard"', on_accept="command", **setup)
    life.approve(1)
    return life


@pytest.mark.parametrize("setup", [{}, {"abilities": Shell.abilities}])
def test_a_message_before_accepting_has_begun_sends_the_work_back(setup):
    life = approved(**setup)
    life.say("do not ship this")
    assert (texts(life.claim()), life.state.run.stage) == (["do not ship this"], "work")


def test_a_machines_message_does_not_take_an_approval_back():
    life = approved()
    life.say("green", by=BOT)
    life.claim()
    assert life.state.run.stage == "accept"


@pytest.mark.parametrize("how", [{}, {"now": True}, {"by": BOT}])
def test_once_accepting_has_begun_the_sender_is_told(how):
    life = approved()
    life.claim()
    with refused("ticket_ended", "being accepted right now"):
        life.say("do not ship this", **how)
    life.end(Accepted(""))
    assert (life.phase, life.ticket.unread) == ("ended/succeeded", 0)


@pytest.mark.parametrize(
    ("setup", "text", "stage", "only_noted"),
    [
        ({}, "do not ship this", "work", False),
        ({}, None, "accept", False),
        ({"abilities": Shell.abilities}, "fixed", "accept", True),
    ],
)
def test_after_accepting_has_failed_only_words_that_can_be_read_send_the_work_back(setup, text, stage, only_noted):
    life = approved(**setup)
    life.claim()
    life.end(CutShort("broke", "the push was refused"))
    change = life.say(text) if text else life.resume()
    assert (life.state.run.stage, change.text_is_only_noted, life.phase) == (stage, only_noted, "working/queued")
