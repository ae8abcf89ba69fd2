"""An approval covers one exact action, once."""

import pytest

from bide import Action, Ask, Failed
from orchestrator.lifecycle.commands import CutShort
from support.life import Life, rule
from support.steps import DEPLOY


def approved_to_deploy():
    life = Life()
    life.wait_on(DEPLOY)
    life.approve(1)
    life.claim()
    return life


def test_an_approval_is_spent_once():
    life = approved_to_deploy()
    assert ([life.ask_for(DEPLOY).outcome for _ in range(2)], life.open) == (["proceed", "suspend"], ["1.2"])


def test_an_approval_covers_no_other_action():
    life, other = approved_to_deploy(), Action(tool="deploy", args=DEPLOY.args | {"replicas": 200})
    assert (life.ask_for(other).outcome, life.ticket.attentions[0].action) == ("suspend", other)


def test_a_rule_added_after_the_approval_still_refuses():
    life = approved_to_deploy()
    life.use_policy(rule("action", 'refuse = true\nreason = "Not there."'))
    gate = life.ask_for(DEPLOY)
    assert (gate.outcome, gate.reason) == ("refuse", "Not there.")


@pytest.mark.parametrize(
    ("between", "outcome"), [(Ask(prompt="?"), "suspend"), (Failed(error="503", transient=True), "proceed")]
)
def test_an_unused_approval_lapses_at_any_report_but_failed(between, outcome):
    life = approved_to_deploy()
    life.report(between)
    if life.open:
        life.answer(2, {"text": "ok"})
    life.pass_time(minutes=1)
    life.claim()
    assert life.ask_for(DEPLOY).outcome == outcome


def test_an_action_cut_off_midway_is_not_repeated_silently():
    life = Life('[defaults.action]\nstrength = "none"')
    life.claim()
    assert life.ask_for(DEPLOY).outcome == "proceed"
    life.end(CutShort("crashed", "the scheduler died"))
    life.wait_on(DEPLOY)
    assert life.ticket.attentions[0].rule == "guard:cut-off"
    life.approve(1)
    life.claim()
    assert life.ask_for(DEPLOY).outcome == "proceed"
