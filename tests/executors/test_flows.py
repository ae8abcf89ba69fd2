"""Python flows: a wait unwinds the function, and the journal carries it back."""

import asyncio
from enum import Enum

import pytest
from pydantic import BaseModel, field_validator

from bide import Refused, Transient, Waiting
from support.embedded import script, settle, start


async def test_a_step_runs_once_across_three_questions_and_restarts(open_app):
    lines = []

    async def flow(job):
        await job.step("append", lines.append, "line")
        return [await job.ask("Which?") for _ in range(3)]

    await start(open_app, flow)
    for number in (1, 2, 3):
        app = await open_app(flow=flow)
        await app.answer(f"1.{number}", f"answer {number}")
        ticket = await settle(app)
    assert (lines, ticket.result) == (["line"], ["answer 1", "answer 2", "answer 3"])


async def test_after_a_retry_the_old_answer_does_not_settle_the_second_question(open_app):
    async def flow(job):
        return [await job.ask("First?"), await job.ask("Second?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "one")
    await settle(app)
    await app.retry(1)
    assert [(a.id, a.prompt) for a in (await settle(app)).attentions] == [("1.3", "Second?")]


async def test_a_model_is_a_flat_form_and_its_own_validators_ask_again(open_app):
    class Way(Enum):
        online = "online"
        offline = "offline"

    class Strategy(BaseModel):
        way: Way
        batch: int | None = None

        @field_validator("batch")
        @classmethod
        def even(cls, batch):
            if batch % 2:
                raise ValueError("must be even")
            return batch

    async def flow(job):
        return await job.ask("How?", form=Strategy)

    app = await start(open_app, flow)
    properties = (await app.inbox())[0].form["properties"]
    assert (properties["way"]["enum"], properties["batch"]["type"]) == (["online", "offline"], "integer")
    await app.answer("1.1", {"way": "online", "batch": 3})
    assert "must be even" in (await settle(app)).attentions[0].prompt
    await app.answer("1.2", {"way": "online", "batch": 4})
    assert (await settle(app)).result == {"way": "online", "batch": 4}


async def test_a_wait_passes_the_flows_own_exception_handlers(open_app):
    async def flow(job):
        try:
            return await job.ask("Name?")
        except Exception:
            return "swallowed"

    assert (await (await start(open_app, flow)).show(1)).phase == "person/answer"


async def test_an_act_runs_once_with_the_approved_arguments(open_app):
    ran = []

    async def flow(job):
        await job.act("sql", {"query": "DELETE"}, ran.append, diff="-row")
        return await job.ask("Done?")

    app = await start(open_app, flow)
    assert (await app.inbox())[0].action.diff == "-row"
    await app.approve("1.1", edit={"query": "DELETE 1"})
    await settle(app)
    await app.answer("1.2", "yes")
    assert ((await settle(app)).result, ran) == ("yes", [{"query": "DELETE 1"}])


@pytest.mark.parametrize("call", ["act", "ask"])
async def test_a_refusal_raises_and_is_replayed(open_app, call):
    async def flow(job):
        try:
            await (job.act("sql", {}, print) if call == "act" else job.ask("Name?"))
        except Refused as refusal:
            return [str(refusal), await job.ask("What then?")]

    app = await start(open_app, flow)
    await app.reject("1.1", note="not today")
    await settle(app)
    await app.answer("1.2", "stop")
    assert (await settle(app)).result == ["not today", "stop"]


async def test_an_act_that_raised_is_not_repeated_without_a_person(open_app, project):
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')
    calls = []

    def charge(args):
        calls.append(args)
        raise Transient("timeout")

    async def flow(job):
        await job.act("charge", {"amount": 5}, charge)

    app = await start(open_app, flow)
    assert ((await app.inbox())[0].rule, len(calls)) == ("guard:cut-off", 1)


async def test_a_failed_step_runs_again_and_finished_ones_do_not(open_app):
    calls = []

    def flaky():
        calls.append("flaky")
        return 1 / (len(calls) - 2)

    async def flow(job):
        await job.step("first", calls.append, "first")
        return await job.step("flaky", flaky)

    app = await start(open_app, flow)
    assert "ZeroDivisionError" in (await app.inbox())[0].prompt
    await app.resume(1)
    assert ((await settle(app)).result, calls) == (1, ["first", "flaky", "flaky"])


async def test_blocked_review_and_receive_return_what_was_written(open_app, clock):
    async def flow(job):
        heard = [await job.blocked("No key"), await job.receive(), await job.receive(timeout="1h")]
        while True:
            heard.append(await job.review(heard))

    app = await start(open_app, flow)
    await app.say(1, "key added")
    assert (await settle(app)).phase == "idle"
    await app.say(1, "green", bot="ci")
    assert (await settle(app)).phase == "idle"
    clock.advance(hours=2)
    await settle(app)
    await app.reject("1.2", note="shorter")
    await settle(app)
    ticket = await app.approve("1.3")
    assert (ticket.phase, ticket.result) == ("ended/succeeded", ["key added", "green", None, "shorter"])


async def test_a_changed_function_fails_clearly_and_no_answer_reaches_the_wrong_question(open_app):
    async def old(job):
        return await job.ask("Keep the table?")

    async def new(job):
        return await job.ask("Drop the table?")

    await (await start(open_app, old)).answer("1.1", "yes")
    assert "no longer fits" in (await settle(await open_app(flow=new))).attentions[0].prompt
    app = await open_app(flow=old)
    await app.retry(1)
    assert (await settle(app)).result == "yes"


async def test_retry_after_success_starts_a_fresh_journal(open_app):
    calls = []

    async def flow(job):
        await job.step("count", calls.append, 1)

    app = await start(open_app, flow)
    await app.retry(1)
    await settle(app)
    assert calls == [1]
    await app.approve("1.2")
    await app.retry(1)
    await settle(app)
    assert calls == [1, 1]


async def test_a_call_inside_a_step_is_refused(open_app):
    async def flow(job):
        await job.step("outer", job.ask, "Why?")

    assert "inside a step" in (await (await start(open_app, flow)).inbox())[0].prompt


@pytest.mark.parametrize(("call", "named"), [("act", "action 'sql'"), ("ask", "question 'Name?'")])
async def test_a_refusal_that_is_not_caught_gets_a_clear_card_and_is_asked_again(open_app, call, named):
    async def flow(job):
        await (job.act("sql", {}, print) if call == "act" else job.ask("Name?"))

    app = await start(open_app, flow)
    (first,) = await app.inbox()
    await app.reject("1.1", note="not today")
    (card,) = (await settle(app)).attentions
    assert all(text in card.prompt for text in (named, "not today", "does not catch Refused (test_flows.py", "Resume"))
    await app.resume(1)
    assert (await settle(app)).attentions[0].prompt == first.prompt


async def test_an_older_journal_replays_with_its_retries_and_its_calls_under_wait_for(open_app):
    journal = [
        {"call": "step", "name": "a", "value": 1, "took": []},
        {"call": "step", "name": "a", "raised": ["builtins", "OSError", "down"]},
        {"call": "step", "name": "tidy", "value": "after the failure", "took": []},
        {"forget": 1},
        {"call": "step", "name": "a", "value": 2, "took": []},
        {"call": "step", "name": "tidy", "value": "after the retry", "took": []},
        {"call": "step", "name": "b", "raised": ["builtins", "KeyError", "gone"]},
        {"waiting": "receive", "name": "", "until": None},
    ]

    async def flow(job):
        seen = [await asyncio.wait_for(job.step("a", list), 60) for _ in range(2)]
        seen.append(await job.step("tidy", list))
        with pytest.raises(KeyError):
            await job.step("b", list)
        return [*seen, await asyncio.wait_for(job.receive(), 60), await job.step("a", list), await job.ask("Well?")]

    await start(open_app, script(Waiting(append=journal)))
    app = await open_app(flow=flow)
    await app.say(1, "go")
    await settle(app)
    await app.answer("1.1", "fine")
    assert (await settle(app)).result == [1, 2, "after the retry", "go", [], "fine"]
