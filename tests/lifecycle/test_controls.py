"""Pause, resume, stop and retry, and commands that were meant for the ticket as it stood earlier."""

import pytest

from bide import Ask, Blocked, Failed, Ready
from orchestrator.lifecycle import commands
from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.draft import OutOfDate, Stale
from schemas.usage import Usage
from support.life import BOT, Life, waiting_at
from support.steps import refused, texts


def test_retry_runs_an_ended_ticket_again_with_its_state_and_unread_inputs():
    life = waiting_at(Ask(prompt="?", state={"kept": 1}))
    life.say("fyi", by=BOT)
    life.stop()
    life.retry()
    assert texts(life.turn(Ready())) == ["fyi"]
    assert (life.phase, life.ticket.state) == ("person/review", {"kept": 1})


def test_resume_on_a_question_points_to_its_replies():
    with refused("invalid_input", "not blocked") as caught:
        waiting_at(Ask(prompt="?")).resume()
    assert (caught.value.remedy, caught.value.attention) == ("reply", "1.1")


def test_a_cancelled_turn_changes_nothing_but_keeps_what_it_printed_and_spent():
    life = Life()
    life.claim()
    life.pause()
    output = commands.TurnOutput((("printed", "last words"),), Usage(cost=2))
    life.apply(commands.Checkpoint(1, output, 0, {"stale": True}, ("entry",), "finished"))
    assert (life.ticket.state, life.state.counts.journal) == ({}, 0)
    assert (life.ticket.usage.cost, life.events[-1].text) == (2, "last words")
    life.end(CutShort("interrupted", "paused"))
    with pytest.raises(Stale):
        life.apply(commands.Progress(1, output, launched=True))


@pytest.mark.parametrize("report", [Ask(prompt="Delete everything?"), Ready(), Blocked(reason="stuck")])
@pytest.mark.parametrize("send", [lambda life, seen: life.say("yes", seen=seen), Life.pause, Life.stop, Life.retry])
def test_nothing_acts_on_an_attention_that_opened_after_its_sender_looked(report, send):
    life = Life()
    life.claim()
    seen = life.ticket.events
    life.report(report)
    with pytest.raises(OutOfDate):
        send(life, seen)
    assert life.open == ["1.1"]
    before = life.ticket.events
    send(life, before)
    assert life.ticket.events > before


def test_a_stale_retry_does_not_run_a_finished_ticket_again():
    life = waiting_at(Failed(error="boom"))
    seen = life.ticket.events
    life.resume()
    life.turn(Ready())
    life.approve(2)
    with pytest.raises(OutOfDate):
        life.retry(seen)
    assert life.phase == "ended/succeeded"


def test_output_and_notes_do_not_make_a_sender_out_of_date():
    life = Life()
    seen = life.ticket.events
    life.claim()
    life.apply(commands.Progress(1, commands.TurnOutput((("printed", "working"),)), launched=True))
    life.note("looking")
    life.say("use tabs", seen=seen)
    assert life.ticket.unread == 1


def test_a_bot_can_only_send_plain_messages():
    life = waiting_at(Ready())
    for attempt in (lambda: life.approve(1, by=BOT), lambda: life.say("stop", by=BOT, now=True)):
        with refused("not_a_person"):
            attempt()
    assert life.open == ["1.1"]
