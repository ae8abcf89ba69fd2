"""An Attention takes one reply, of the kinds that the table gives it."""

import pytest

from bide import Action, Ask, Blocked, Ready, Waiting
from executors.shell import Shell
from support.life import Life, waiting_at
from support.steps import COLOUR, DEPLOY, refused, texts

SUBMIT_WAITS = '[defaults.submit]\nstrength = "hard"'


def at_an_action(policy="", **setup):
    life = Life(policy, **setup)
    life.wait_on(DEPLOY)
    return life


SITUATIONS = {
    "form": lambda: waiting_at(Ask(prompt="?", form=COLOUR | {"required": []})),
    "action": at_an_action,
    "submit": lambda: Life(SUBMIT_WAITS),
    "review": lambda: waiting_at(Ready()),
    "blocked": lambda: waiting_at(Blocked(reason="no key")),
}
SENDERS = {
    "answer": lambda life: life.answer(1, {}),
    "decline": lambda life: life.reject(1),
    "approve": lambda life: life.approve(1),
    "reject": lambda life: life.reject(1),
    "always": lambda life: life.approve(1),
    "edit": lambda life: life.approve(1, edit={"replicas": 3}),
    "message": lambda life: life.say("go"),
    "resume": Life.resume,
    "stop": Life.stop,
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_every_reply_that_an_attention_offers_closes_it(situation):
    offered = SITUATIONS[situation]().ticket.attentions[0].replies
    assert len(offered) >= 2
    for reply in offered:
        life = SITUATIONS[situation]()
        SENDERS[reply](life)
        assert life.open == [], reply


@pytest.mark.parametrize(
    ("situation", "reply"), [("form", "approve"), ("action", "answer"), ("review", "answer"), ("blocked", "reject")]
)
def test_a_reply_that_does_not_fit_is_refused_and_points_to_those_that_do(situation, reply):
    with refused("invalid_answer", "does not take") as caught:
        SENDERS[reply](SITUATIONS[situation]())
    assert (caught.value.remedy, caught.value.attention) == ("reply", "1.1")


def test_an_answer_is_filled_merged_into_state_and_delivered():
    life = waiting_at(Ask(prompt="Colour?", form=COLOUR))
    life.answer(1, {"colour": "red"})
    assert (life.phase, life.ticket.state, life.ticket.unread) == ("working/queued", {"colour": "red", "size": 3}, 1)
    assert life.turn(Waiting()) == [{"type": "answer", "attention": "1.1", "values": {"colour": "red", "size": 3}}]
    assert life.ticket.unread == 0


def test_two_attentions_on_one_ticket_both_arrive_and_it_goes_on_after_the_last():
    life = Life()
    life.claim()
    life.ask_for(DEPLOY)
    life.report(Ask(prompt="Name?"), suspended=True)
    assert [attention.kind for attention in life.ticket.attentions] == ["approval", "question"]
    life.answer(2, {"text": "orders"})
    assert life.phase == "person/answer"
    life.approve(1)
    assert [item["type"] for item in life.claim()] == ["answer", "decision"]


@pytest.mark.parametrize(("situation", "reply"), [("action", "approve"), ("action", "reject"), ("review", "reject")])
def test_a_decision_starts_one_turn_with_the_note_unchanged(situation, reply):
    life, note = SITUATIONS[situation](), "  Keep [bold]this[/] \n as it is. 好 "
    assert not getattr(life, reply)(1, note=note).text_is_only_noted
    (decision,) = life.claim()
    assert (decision["approved"], decision["note"]) == (reply == "approve", note)


def test_the_note_on_a_submit_approval_reaches_the_executor():
    life = Life(SUBMIT_WAITS)
    assert not life.approve(1, note="Use the staging data").text_is_only_noted
    assert texts(life.claim()) == ["Use the staging data"]


@pytest.mark.parametrize(
    ("make", "reply"),
    [
        (lambda: waiting_at(Ready(), on_accept="command"), "approve"),
        (lambda: Life(SUBMIT_WAITS), "reject"),
        (lambda: at_an_action('[defaults.action]\nstrength = "hard"', abilities=Shell.abilities), "approve"),
    ],
)
def test_the_sender_is_told_of_a_note_that_no_executor_will_read(make, reply):
    life = make()
    assert getattr(life, reply)(1, note="Well done").text_is_only_noted
    assert "Well done" in [event.text for event in life.events]


def test_an_approved_review_ends_the_ticket_with_its_result():
    life = waiting_at(Ready(result={"rows": 3}))
    life.approve(1)
    assert (life.phase, life.ticket.result) == ("ended/succeeded", {"rows": 3})


def test_a_password_of_digits_reaches_the_executor_as_a_number_and_is_masked_everywhere():
    life = waiting_at(Ask(prompt="PIN?", form={"properties": {"pin": {"type": "integer", "format": "password"}}}))
    life.answer(1, {"pin": 918273})
    assert life.claim()[0]["values"] == {"pin": 918273}
    life.ask_for(Action(tool="unlock", args={"pin": 918273, "line": "pin=918273"}))
    life.report(Ask(prompt="Is 918273 right?", state={"copy": 918273}), suspended=True)
    assert len(life.open) == 2 and "918273" not in repr([life.ticket, life.events])
