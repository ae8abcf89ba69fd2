"""What bide stores of an agent's spending, against what the scripted server billed."""

import pytest

from support.agents import EVERY_AGENT, for_each
from support.model import Reply, call, prose, shell
from support.project import only

ALLOW_COMMANDS = 'rule = [{ on = "action", tool = "shell", strength = "none" }]'
SONNET = "anthropic:claude-sonnet-4-5"
GIVE_THEIR_COST = ("claude", "opencode")


@for_each(EVERY_AGENT, usually=["claude", "llm"])
def test_over_several_waits_the_ticket_has_what_was_billed(project, model, use, tmp_path, agent):
    model.script += [
        Reply("I will look around.", call=call("read", path="calc.py")),
        shell(f"seq 2000; touch {tmp_path}/a"),
    ]
    model.script += [call("ask_person", prompt="Which style?"), shell(f"touch {tmp_path}/b"), prose(200)]
    use(agent, llm=SONNET)
    project.bide("approve", only(project.settle())["id"])
    project.bide("answer", only(project.settle())["id"], "long")
    project.bide("approve", only(project.settle())["id"])
    ticket = project.settle()
    used = ticket["usage"]
    assert (ticket["phase"], ticket["turns"]) == ("person/review", 4)
    if agent == "opencode":
        # It reports no tokens, and leaves out its title and each call of its model in which a wait stopped it.
        reported = [bill for number, bill in enumerate(model.bills) if number not in (1, 3, 4)]
        assert used["cost"] == pytest.approx(model.cost(reported), rel=0.02)
        assert used["tokens"] == pytest.approx(model.tokens(), rel=0.3)
    else:
        # Of a prompt that a wait stopped, Gemini does not say how many of the tokens were output.
        assert used["cost"] == pytest.approx(model.cost(), rel=0.05 if agent == "gemini" else 0.02)
        assert used["tokens"] == pytest.approx(model.tokens(), rel=0.02)
    assert used["estimated"] == pytest.approx(0 if agent in GIVE_THEIR_COST else used["cost"])
    assert ("(an estimate)" in project.bide("show", 1).out) == (agent not in GIVE_THEIR_COST)


@for_each(EVERY_AGENT, usually=["claude", "codex", "llm"])
def test_a_limit_on_cost_stops_a_turn_that_is_running(project, model, use, agent):
    # Gemini runs these unasked, so it is stopped only when its grace is over. An instant model would fit many in that.
    pause = "sleep 0.5; " if agent == "gemini" else ""
    model.script += [shell(f"{pause}seq {number}000 {number}999") for number in range(1, 60)]
    use(agent, "limits = { cost = 0.12 }", llm=SONNET)
    project.write("policy.toml", ALLOW_COMMANDS)
    ticket = project.settle()
    assert only(ticket)["on"] == "limit" and "cost" in only(ticket)["prompt"]
    assert 1 < len(model.requests) < 50 and 0.12 <= ticket["usage"]["cost"] < 0.3


def test_the_llm_loop_pays_in_full_only_for_what_is_new(project, model, use):
    model.script += [call("read", path="calc.py")] * 3
    use("llm", llm=SONNET)
    project.settle()
    first, *later = model.bills
    assert len(later) == 3 and first.written and all(bill.read >= first.written for bill in later)
