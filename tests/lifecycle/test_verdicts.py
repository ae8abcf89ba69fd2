"""What each strength does to a ticket, and what time does to a wait."""

from datetime import timedelta

import pytest

from bide import Ask, Blocked, Failed, Ready, Waiting
from orchestrator.lifecycle.draft import NotOpen
from support.life import Life, rule, soft, waiting_at
from support.steps import COLOUR, DEPLOY, refused


@pytest.mark.parametrize(
    ("on", "report", "outcome", "phase"),
    [
        ("ready", Ready(), 'strength = "none"', "ended/succeeded"),
        ("ready", Ready(), 'strength = "notify"', "ended/succeeded"),
        ("ready", Ready(), 'strength = "stop"', "ended/cancelled"),
        ("ready", Ready(), "refuse = true", "working/queued"),
        ("failed", Failed(error="x"), 'strength = "stop"', "ended/failed"),
        ("blocked", Blocked(reason="x"), 'strength = "none"', "working/queued"),
        ("question", Ask(prompt="?"), "refuse = true", "working/queued"),
        ("question", Ask(prompt="?", form=COLOUR | {"required": []}), 'strength = "none"', "working/queued"),
        ("question", Ask(prompt="?", form=COLOUR), 'strength = "none"', "person/answer"),
    ],
)
def test_a_verdict_decides_what_becomes_of_a_report(on, report, outcome, phase):
    life = waiting_at(report, rule(on, outcome))
    assert life.phase == phase
    assert any(event.type == "notified" for event in life.events) == ("notify" in outcome)


def test_a_refused_submit_ends_the_ticket():
    assert Life(rule("submit", "refuse = true")).phase == "ended/cancelled"


@pytest.mark.parametrize("scheduler", [True, False])
def test_silence_is_not_consent(scheduler):
    life = Life(rule("action", 'strength = "soft"\ntimeout = "4h"'))
    life.wait_on(DEPLOY)
    life.pass_time(hours=5, scheduler=scheduler)
    with pytest.raises(NotOpen) if scheduler else refused("expired", "Resume the ticket"):
        life.approve(1)
    life.resume()
    life.wait_on(DEPLOY)
    assert [event.attention for event in life.events if event.type == "expired"] == ["1.1"]


@pytest.mark.parametrize(("then", "outcome"), [("proceed", "proceed"), ("refuse", "refuse")])
def test_time_decides_only_where_a_rule_says_so_and_history_names_the_rule(then, outcome):
    life = Life(rule("action", soft(then)))
    life.wait_on(DEPLOY)
    life.pass_time(hours=3)
    assert life.phase == "person/answer"
    life.pass_time(hours=2)
    life.claim()
    assert life.ask_for(DEPLOY).outcome == outcome
    assert [event.by for event in life.events if event.type in ("approved", "rejected")] == ["rule mine"]


@pytest.mark.parametrize("then", ["expire", "refuse"])
@pytest.mark.parametrize("reply", ["approve", "reject"])
def test_a_reply_after_the_deadline_is_too_late_though_no_scheduler_has_noticed(then, reply):
    life = waiting_at(Ready(), rule("ready", soft(then)))
    life.pass_time(hours=5, scheduler=False)
    with refused("expired"):
        getattr(life, reply)(1)


@pytest.mark.parametrize(("reply", "phase"), [("approve", "ended/succeeded"), ("reject", "working/queued")])
def test_a_wait_that_would_proceed_takes_a_reply_until_its_timer_has_fired(reply, phase):
    life = waiting_at(Ready(), rule("ready", soft("proceed")))
    life.pass_time(hours=5, scheduler=False)
    getattr(life, reply)(1)
    assert life.phase == phase


def test_neither_a_pause_nor_a_message_revives_an_overdue_wait():
    paused, written_to = (waiting_at(Ask(prompt="?"), rule("question", soft("expire"))) for _ in range(2))
    for life in (paused, written_to):
        life.pass_time(hours=5, scheduler=False)
    paused.pause()
    written_to.say("yes")
    assert "1.1" not in paused.open and [item["type"] for item in written_to.claim()] == ["message"]


@pytest.mark.parametrize(
    ("later", "phase"), [("refuse = true", "working/queued"), ('strength = "hard"', "person/review")]
)
def test_the_policy_is_asked_again_before_a_timeout_proceeds(later, phase):
    life = waiting_at(Ready(), rule("ready", soft("proceed")))
    life.use_policy(rule("ready", later))
    life.pass_time(hours=5)
    assert life.phase == phase


def test_pausing_a_wait_only_removes_its_deadline():
    life = waiting_at(Ready(), rule("ready", soft("proceed")))
    life.pause()
    life.pass_time(days=9)
    assert [(attention.id, attention.deadline) for attention in life.ticket.attentions] == [("1.1", None)]


def test_a_fourth_unattended_setback_in_a_row_reaches_a_person():
    life = Life(rule("blocked", 'strength = "none"'))
    for _ in range(4):
        assert life.open == []
        life.turn(Blocked(reason="stuck"))
    assert life.ticket.attentions[0].rule == "guard:in-a-row"


def test_an_idle_ticket_wakes_at_its_time():
    life = Life()
    life.turn(Waiting(until=life.now + timedelta(days=1)))
    life.pass_time(hours=23)
    assert life.phase == "idle"
    life.pass_time(hours=1)
    assert life.phase == "working/queued"


def test_a_submit_approval_that_expired_is_asked_for_afresh():
    life = Life('[defaults.submit]\nstrength = "soft"\ntimeout = "1h"')
    life.pass_time(hours=2)
    assert life.phase == "person/blocked"
    life.resume()
    assert [attention.on for attention in life.ticket.attentions] == ["submit"]
