"""An agent that bide does not know, which sends what the protocol allows and the real ones cannot be made to."""

import json
import sys
from pathlib import Path

import pytest

from bide import Ask
from support.embedded import script, settle

AGENT = Path(__file__).parents[1] / "support/acp_agent.py"
TOO_LONG = {"error": {"code": -32603, "message": "Internal error: Prompt is too long"}}


def says(text):
    return {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}}


def has_cost(amount):
    cost = {"amount": amount, "currency": "USD"}
    return {"update": {"sessionUpdate": "usage_update", "used": 100, "size": 1000, "cost": cost}}


def asks(**call):
    return {"permission": {"toolCallId": "1", **call}}


@pytest.fixture
def plays(project, tmp_path):
    """Gives the agent the steps of each of its prompts, and returns the file with what it is sent."""

    def write(*prompts, table=""):
        for number, steps in enumerate(prompts):
            (tmp_path / f"{number:03}.jsonl").write_text("\n".join(map(json.dumps, steps)))
        command = json.dumps([sys.executable, str(AGENT), str(tmp_path)])
        project.write("bide.toml", f'[executors.a]\nkind = "acp"\ncommand = {command}\n{table}')
        return tmp_path / "heard"

    return write


async def submitted(open_app):
    app = await open_app()
    await app.submit("A job")
    return app, await settle(app)


async def test_a_character_that_is_split_between_chunks_is_put_together(plays, open_app):
    plays([says("Done \ud83d"), says("\ude42 and \ude42")])
    app, ticket = await submitted(open_app)
    assert ticket.summary == "Done 🙂 and \ufffd" == "".join(entry.text for entry in await app.transcript(1))


async def test_a_plan_is_in_the_transcript(plays, open_app):
    steps = [{"content": status, "priority": "high", "status": status} for status in ("completed", "pending")]
    plays([{"update": {"sessionUpdate": "plan", "entries": steps}}, says("Done.")])
    app, _ = await submitted(open_app)
    plan, _ = await app.transcript(1)
    assert (plan.type, plan.text) == ("plan", "[x] completed\n[ ] pending")


@pytest.mark.parametrize("kind", ["execute", "edit", "other"])
async def test_a_call_with_only_a_title_is_refused_and_never_put_to_a_person(plays, open_app, kind):
    heard = plays([asks(title="rm -rf .git", kind=kind)], [says("I did without it.")])
    _, ticket = await submitted(open_app)
    assert [attention.id for attention in ticket.attentions] == ["1.1"] and ticket.phase == "person/review"
    assert "not shown all of it" in heard.read_text() and '"selected"' not in heard.read_text()


async def test_an_agent_that_keeps_hiding_its_calls_ends_at_a_card(plays, open_app):
    plays(*[[asks(title="Something", kind="execute")]] * 10)
    _, ticket = await submitted(open_app)
    assert ticket.phase == "person/blocked" and "does not show in full" in ticket.attentions[0].prompt


async def test_a_conversation_that_is_too_long_is_never_loaded_again(plays, open_app):
    heard = plays([says("Done.")], [TOO_LONG], [TOO_LONG], [says("Done again.")])
    app, _ = await submitted(open_app)
    await app.say(1, "One more thing")
    assert "Even a fresh conversation is too long" in (await settle(app)).attentions[0].prompt
    await app.retry(1)
    assert (await settle(app)).summary == "Done again."
    assert heard.read_text().count("session/load") == 1 and "One more thing" in heard.read_text().splitlines()[-1]


async def test_a_conversation_from_format_0001_is_charged_only_for_what_is_new(plays, open_app):
    async def as_that_version_left_it(turn):
        await turn.usage(cost=5)
        return Ask(prompt="?", append=[{"session": "old", "ticket": 1}, {"settled": True, "cost": 2}])

    app = await open_app(a=script(as_that_version_left_it))
    await app.submit("A job")
    await settle(app)
    heard = plays([has_cost(2.5), says("Done.")], [has_cost(3.5), says("Done.")])
    app = await open_app()
    for expected in (5.5, 6.5):
        await app.say(1, "Go on")
        assert (await settle(app)).usage.cost == pytest.approx(expected)
    assert "session/new" not in heard.read_text()


async def test_a_model_cannot_be_chosen_where_the_agent_offers_none(plays, open_app):
    plays([says("Done.")], table='model = "large"')
    _, ticket = await submitted(open_app)
    assert "offers no choice of model" in ticket.attentions[0].prompt
