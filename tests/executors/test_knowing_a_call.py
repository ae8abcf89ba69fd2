"""A call gets its own result or none, however its flow is ordered, slowed, retried, edited or patched."""

import asyncio
import dataclasses
import json
import time
import uuid
from datetime import date
from decimal import Decimal
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest

from bide import Waiting
from support.embedded import script, settle, start


class Customer:
    def __init__(self, number):
        self._number, self.calls = number, 0

    def invoice(self):
        self.calls += 1
        return self._number


class Holder:
    def __init__(self, number):
        self.row = {"number": number}

    def read(self):
        return self.row["number"]


@dataclasses.dataclass
class Row:
    number: int


def through_a_closure(job, number):
    row = {"number": number}
    return job.step("same", lambda: row["number"])


WAYS = {
    "uuid": lambda job, n: job.step("same", lambda it: it.int, uuid.UUID(int=n)),
    "date": lambda job, n: job.step("same", date.toordinal, date.fromordinal(n)),
    "float": lambda job, n: job.step("same", int, n + 0.5),
    "decimal": lambda job, n: job.step("same", int, Decimal(n)),
    "bytes": lambda job, n: job.step("same", len, bytes(n)),
    "set": lambda job, n: job.step("same", len, set(map(str, range(n)))),
    "keyword": lambda job, n: job.step("same", lambda *, it: it.number, it=Row(n)),
    "partial": lambda job, n: job.step("same", partial(int, n)),
    "method": lambda job, n: job.step("same", Customer(n).invoice),
    "method of a holder": lambda job, n: job.step("same", Holder(n).read),
    "thread": lambda job, n: job.step("same", asyncio.to_thread, Customer(n).invoice),
    "closure": through_a_closure,
    "list that it empties": lambda job, n: job.step("same", list.pop, [n]),
}


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("way", WAYS)
async def test_calls_that_come_in_another_order_keep_their_own_results(open_app, way, together):
    numbers = [1, 2, 3, 4, 5]

    async def flow(job):
        numbers.reverse()
        calls = [WAYS[way](job, number) for number in numbers]
        results = await asyncio.gather(*calls) if together else [await call for call in calls]
        await job.ask("Go on?")
        return results == numbers

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result is True


async def test_identical_calls_in_a_row_go_by_their_order(open_app):
    numbers = iter(range(9))

    async def flow(job):
        found = [await job.step("next", next, numbers), await asyncio.wait_for(job.step("next", next, numbers), 60)]
        return [*found, await job.step("next", next, numbers), await job.ask("Go on?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == [0, 1, 2, "yes"]


@pytest.mark.parametrize("at_a_time", [1, 2])
async def test_the_second_of_two_alike_side_by_side_is_refused_before_it_runs(open_app, at_a_time):
    ran = []

    async def flow(job):
        places = asyncio.Semaphore(at_a_time)

        async def branch():
            async with places:
                await job.step("charge", ran.append, "card")

        await asyncio.gather(branch(), branch(), return_exceptions=True)

    (card,) = await (await start(open_app, flow)).inbox()
    assert "Give each a name of its own" in card.prompt and len(ran) < 2


async def test_two_calls_that_differ_only_in_their_clients_are_told_why_they_are_alike(open_app):
    async def flow(job):
        await asyncio.gather(*(job.step("get", bool, HTTPConnection(host)) for host in ("eu.invalid", "us.invalid")))

    (card,) = await (await start(open_app, flow)).inbox()
    assert "such as a client, counts only by its class" in card.prompt


async def test_an_argument_that_varies_stops_the_flow_and_repeats_nothing(open_app):
    sent = []

    async def flow(job):
        await job.step("send", sent.append, uuid.uuid4())
        return await job.ask("Go on?")

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    prompt = (await settle(app)).attentions[0].prompt
    assert "calls step('send') with other arguments" in prompt and "may vary between runs" in prompt and len(sent) == 1
    await app.resume(1)
    assert ((await settle(app)).result, len(sent)) == ("yes", 2)


@pytest.mark.parametrize("delay", [asyncio.sleep, partial(asyncio.to_thread, time.sleep)])
async def test_a_slower_turn_sees_the_same_order_and_no_new_timeout(open_app, delay):
    seconds = [0, 0.5]

    async def flow(job):
        order, wait = [], seconds.pop(0)

        async def connects_first():
            async with asyncio.timeout(0.1 if wait else 600):
                await delay(wait)
                order.append(await job.step("first", str, "first"))

        async def other():
            order.append(await job.step("second", asyncio.sleep, 0.3, "second"))

        await asyncio.gather(connects_first(), other())
        return [*order, await job.ask("Go on?")]

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert (await settle(app)).result == ["first", "second", "yes"]


async def test_a_timeout_that_ran_out_before_its_step_does_so_again(open_app):
    delays, ran = [600, 0.2], []

    async def flow(job):
        try:
            async with asyncio.timeout(0.01 if delays[0] == 600 else 600):
                await asyncio.sleep(delays.pop(0))
                await job.step("late", ran.append, 1)
        except TimeoutError:
            return await job.ask("It was late. Go on?")

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    assert ((await settle(app)).result, ran) == ("yes", [])


@pytest.mark.parametrize("fails", ["mail", "cancel"])
@pytest.mark.parametrize("handled_in", ["the branch", "its parent"])
async def test_a_failure_that_was_handled_is_never_repeated(open_app, fails, handled_in):
    ran = []

    def run(name):
        ran.append(name)
        if name in ("charge", fails) and ran.count(name) == 1:
            raise OSError(name)

    async def flow(job):
        async def pay():
            try:
                charge = job.step("charge", run, "charge")
                await (charge if handled_in == "the branch" else asyncio.create_task(charge))
            except OSError:
                await job.step("cancel", run, "cancel")
                return "cancelled"

        outcome = await asyncio.create_task(pay())
        await asyncio.gather(job.step("mail", run, "mail"))
        return outcome

    app = await start(open_app, flow)
    await app.resume(1)
    assert (await settle(app)).result == "cancelled" and sorted(ran) == sorted(["charge", "cancel", "mail", fails])


async def test_an_edit_is_seen_from_where_the_flow_was_waiting(open_app):
    async def flow(job):
        seen = [await job.step(f"look up {job.ticket.title}", str, job.ticket.body)]
        for _ in range(2):
            seen += [await job.ask(f"Go on with {job.ticket.title}?"), job.ticket.title]
        return seen

    app = await start(open_app, flow)
    for number, title in ((1, "second"), (2, "third")):
        await app.edit(1, title=title, body=title)
        await app.answer(f"1.{number}", "yes")
        await settle(app)
    assert (await app.show(1)).result == ["", "yes", "second", "yes", "third"]


async def test_a_patch_holds_only_for_tickets_that_had_not_passed_it(open_app):
    def version(is_new):
        async def flow(job):
            await job.ask("First?")
            checked = is_new and job.patched("check") and await job.step("check", bool, 1)
            return [checked, await job.ask("Second?"), await job.ask("Third?")]

        return flow

    old = await start(open_app, version(False))
    await old.submit("not there yet")
    await old.answer("1.1", "yes")
    await settle(old)
    app = await open_app(flow=version(True))
    while questions := [card for card in await app.inbox() if card.kind == "question"]:
        await app.answer(questions[0].id, "yes")
        await settle(app)
    assert [(await app.show(number)).result[0] for number in (1, 2)] == [False, True]


WAITING_FLOW = """
import asyncio, os

RAN = os.environ.get("FIRST", "again")

async def late(call):
    try:
        return await asyncio.wait_for(call, 0.05 if os.environ.get("FIRST") else 600)
    except TimeoutError:
        return "late"

async def run(job):
    async def branch(item):
        page = await asyncio.wait_for(job.step("fetch", lambda it: f"{it} {RAN}", item), 600)
        return page, await job.step("tick", asyncio.sleep, 0.03 if item == "a" else 0, {"of": page})
    found = await asyncio.gather(*map(branch, "ab"))
    slow = await late(job.step("slow", asyncio.sleep, 600))
    await job.join(await job.spawn("child")) if job.ticket.id == 1 else None
    return [found, slow, await asyncio.wait_for(job.ask("Go on?"), 3600)]
"""


async def test_a_journal_of_format_0003_replays_with_its_branches_and_timeouts(open_app):
    """That release wrote the file, as it ran this flow with FIRST=first."""
    journal = json.loads(Path(__file__).with_name("journal-0003.json").read_text())
    exec(WAITING_FLOW, flow := {"__name__": "flow"})
    await start(open_app, script(Waiting(append=journal)))
    app = await open_app(flow=flow["run"])
    await app.say(1, "wake up", bot="test")
    await app.answer((await settle(app)).attentions[0].id, "yes")
    assert (await settle(app)).result == [[[it, {"of": it}] for it in ("a first", "b first")], "late", "yes"]
    assert len(await app.ls(all=True)) == 1


@pytest.mark.parametrize("branches", [1, 2])
async def test_an_edit_is_not_seen_before_an_action_that_was_waiting(open_app, branches):
    async def flow(job):
        async def branch(number):
            await job.step("look", int, number)
            return [await job.act("post", {"n": number, "title": job.ticket.title}, dict), job.ticket.title]

        return await (asyncio.gather(*map(branch, range(branches))) if branches > 1 else branch(0))

    app = await start(open_app, flow)
    await app.edit(1, title="edited")
    for card in await app.inbox():
        await app.approve(card.id)
    results = [[{"n": number, "title": "job"}, "edited"] for number in range(branches)]
    assert (await settle(app)).result == (results if branches > 1 else results[0])


async def test_a_flow_that_was_changed_while_its_action_waited_asks_for_the_new_one(open_app):
    await (await start(open_app, lambda job: job.act("post", {"to": "old"}, dict))).approve("1.1")
    app = await open_app(flow=lambda job: job.act("post", {"to": "new"}, dict))
    assert (await settle(app)).attentions[0].action.args == {"to": "new"}


async def test_a_fork_has_the_id_of_its_original_until_it_comes_to_where_it_was_made(open_app):
    async def flow(job):
        seen = [await job.step(f"look at {job.ticket.id}", int, job.ticket.id)]
        seen.append(await job.act("push", {"to": f"t-{job.ticket.id}"}, lambda args: args["to"]))
        for _ in range(2):
            await job.ask(f"Go on with {job.ticket.id}?")
            seen.append(await job.step("note", int, job.ticket.id))
        return seen

    app = await start(open_app, flow)
    await app.approve("1.1")
    await settle(app)
    for attention, fork in (("1.2", 2), ("2.2", 3)):
        await app.fork(attention)
        await app.answer(f"{fork}.1", "yes")
        await settle(app)
    assert (await app.show(3)).result == [1, "t-1", 2, 3]
    await app.approve((await app.fork("1.1")).attentions[0].id)
    assert (await settle(app, 4)).attentions[0].action.args == {"to": "t-4"}
