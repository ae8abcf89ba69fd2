"""What a flow is given back: typed results, answers, and exceptions with all their attributes."""

import asyncio
import dataclasses
import json
import subprocess
import threading
import urllib.request
from collections import defaultdict
from datetime import date, datetime
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import aiohttp
import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import BaseModel, Field, SecretStr
from sqlalchemy import text

from bide import Transient
from support.embedded import settle, start, store_of


class Task(BaseModel):
    due: date


class Plan(BaseModel):
    name: str
    tasks: list[Task] = []

    def shout(self):
        return self.name.upper()


@dataclasses.dataclass
class Order:
    items: list[str]
    due: date


DAY = date(2030, 1, 31)
PLAN = Plan(name="p", tasks=[Task(due=DAY)])
PLAIN = {"name": "p", "tasks": [{"due": "2030-01-31"}]}


async def make_plan(unused: "NotImported" = None) -> "Plan":  # noqa: F821
    return PLAN


async def on_two_turns(open_app, look):
    """Return what `look` saw when its calls were made, and when they were replayed."""
    seen = []

    async def flow(job):
        seen.append(await look(job))
        await job.ask("Again?")

    app = await start(open_app, flow)
    await app.answer("1.1", "yes")
    await settle(app)
    assert len(seen) == 2
    return seen


async def test_an_annotated_step_returns_its_model_and_nothing_else(open_app):
    def orders() -> dict[str, list[Order | None]]:
        return {"open": [Order(["tea"], DAY), None]}

    async def look(job):
        plan, found = await job.step("plan", partial(make_plan)), await job.step("orders", orders)
        plan.name = "changed"
        return plan, found, await job.step("bare", lambda: PLAN)

    for plan, found, bare in await on_two_turns(open_app, look):
        assert type(plan) is Plan and plan.model_dump(mode="json") == PLAIN | {"name": "changed"}
        assert (found, bare) == (orders(), PLAIN)


async def test_a_result_that_does_not_fit_its_annotation_says_so_and_is_not_made_again(open_app):
    ran = []

    def wrong() -> Plan:
        return ran.append(1) or {"other": 1}

    app = await start(open_app, lambda job: job.step("wrong", wrong))
    assert "does not fit the function's annotation: name: this is required" in (await app.inbox())[0].prompt
    del wrong.__annotations__["return"]
    await app.resume(1)
    assert ((await settle(app)).result, ran) == ({"other": 1}, [1])


async def test_a_result_is_never_altered_by_being_typed(open_app):
    class Longer(Plan):
        extra: int = 7

    @dataclasses.dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    def longer() -> Plan:
        return Longer(name="p")

    def price() -> Price:
        return Price(5)

    async def flow(job):
        return [await job.step("a", longer), await job.step("b", price)]

    result = (await (await start(open_app, flow)).show(1)).result
    assert result == [{"name": "p", "tasks": [], "extra": 7}, {"cents": 500}]


class Way(Enum):
    online = "on"


class Booking(BaseModel):
    way: Way
    day: date = Field(alias="arrival")
    at: datetime
    guests: list[str]
    pin: SecretStr
    note: str | None = None


async def test_an_answer_can_be_a_model_or_a_date(open_app):
    got = []

    async def flow(job):
        got[:] = [await job.ask("Book?", Booking), await job.ask("When?", Task), await job.ask("When?", Task)]

    booking = Booking(way="on", arrival=DAY, at=datetime(2030, 1, 31).astimezone(), guests=["a, b"], pin="s3cret")
    app = await start(open_app, flow)
    for number, answer in enumerate([booking, DAY, {"due": DAY}], 1):
        await app.answer(f"1.{number}", answer)
        await settle(app)
    assert got == [booking, Task(due=DAY), Task(due=DAY)]


class Awkward(Exception):
    __slots__ = ("slot",)

    def __init__(self, *, status, plan):
        super().__init__(f"status {status}")
        self.status, self.slot, self.plan = status, {1: (b"\xff", {Path("a")}), "way": Way.online}, plan


def raise_with_a_cause():
    error = Awkward(status=429, plan=PLAN)
    error.add_note("Try later.")
    raise error from KeyError("quota")


def raise_a_local_class():
    class Local(LookupError):
        pass

    raise Local(1, float("inf"))


def raise_(error):
    raise error


def facts(error: BaseException | None) -> Any:
    if error is None:
        return None
    names = [name for name in dir(error) if not name.startswith("_") and name != "characters_written"]
    attributes = {name: repr(getattr(error, name)) for name in names if not callable(getattr(error, name))}
    notes = getattr(error, "__notes__", None)
    return type(error).__qualname__, str(error), attributes, notes, facts(error.__cause__), facts(error.__context__)


@pytest.mark.parametrize(
    "fail",
    [
        lambda: subprocess.run(["sh", "-c", "echo out; exit 3"], check=True, capture_output=True),
        lambda: Path("/no/such/file").read_text(),
        lambda: json.loads("{"),
        lambda: {}["key"],
        lambda: b"\xff".decode(),
        lambda: __import__("no_such_module"),
        lambda: compile("a b", "file.py", "exec"),
        lambda: Plan(name=3),
        lambda: raise_(ExceptionGroup("both", [ValueError(1), OSError(2, "gone")])),
        lambda: raise_(aiohttp.http_exceptions.BadHttpMessage("odd")),
        lambda: raise_(Transient(b"\0", defaultdict(list), retry_at=datetime(2030, 1, 1, tzinfo=ZoneInfo("UTC")))),
        raise_with_a_cause,
        raise_a_local_class,
    ],
)
async def test_a_replayed_exception_is_like_the_first(open_app, fail):
    async def look(job):
        try:
            await job.step("fail", fail)
        except Exception as error:
            return error

    first, replayed = await on_two_turns(open_app, look)
    assert first is not replayed and facts(first) == facts(replayed)


async def test_an_exception_loses_only_the_attributes_that_cannot_be_stored(open_app):
    async def look(job):
        try:
            await job.step("fail", raise_, Awkward(status=500, plan=threading.Lock()))
        except Awkward as error:
            return error.status, error.plan

    assert (await on_two_turns(open_app, look))[1] == (500, None)


async def test_events_are_streamed_and_can_be_resumed(open_app):
    app = await open_app(flow=lambda job: job.ask("Why?"))
    await app.submit("first")
    events = app.events()
    first = await anext(events)
    await app.submit("second")
    second = await anext(event async for event in events if event.ticket == 2)
    assert (first.text, second.text) == ("first", "second")
    await app.note(1, "a note")
    rest = app.events(after=second.position)
    assert (await anext(event async for event in rest if event.type != "judged")).text == "a note"
    await events.aclose()
    await rest.aclose()


def fail_with_httpx(url):
    headers, body = {"Authorization": "Bearer SECRET-header-1", "X-Team": "SECRET-2"}, {"client": "SECRET-3"}
    httpx2.post(url, headers=headers, json=body, cookies={"id": "SECRET-4"}, trust_env=False).raise_for_status()


async def fail_with_aiohttp(url):
    async with aiohttp.ClientSession(headers={"X-Api-Key": "SECRET-1"}, raise_for_status=True) as session:
        await session.get(url)


def fail_with_urllib(url):
    request = urllib.request.Request(url.replace("me:SECRET-5@", ""), headers={"Authorization": "SECRET-1"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


@pytest.mark.parametrize("fail", [fail_with_httpx, fail_with_aiohttp, fail_with_urllib])
async def test_an_http_error_keeps_its_status_and_no_credential(open_app, fail):
    async def refuse(request):
        return web.Response(status=429, headers={"Retry-After": "7", "Set-Cookie": "session=SECRET-6"})

    async def look(job):
        try:
            await (
                job.step("get", fail, url)
                if fail is fail_with_aiohttp
                else job.step("get", asyncio.to_thread, fail, url)
            )
        except Exception as error:
            response = getattr(error, "response", error)
            return getattr(response, "status_code", None) or vars(response).get(
                "status"
            ) or response.code, response.headers["Retry-After"]

    async with RawTestServer(refuse) as server:
        url = f"http://me:SECRET-5@127.0.0.1:{server.port}/?api_key=SECRET-7"
        assert await on_two_turns(open_app, look) == [(429, "7")] * 2
    stored = await store_of(await open_app())._database.read(text("SELECT body FROM journal"))
    assert "429" in str(stored) and "SECRET" not in str(stored)


async def test_a_replayed_response_has_its_time_and_its_status_line(open_app):
    async def refuse(request):
        return web.Response(status=404, reason="No such order", text="gone")

    async def look(job):
        try:
            await job.step("get", asyncio.to_thread, fail_with_httpx, f"http://127.0.0.1:{server.port}/")
        except httpx2.HTTPStatusError as error:
            return [getattr(error.response, name) for name in ("elapsed", "reason_phrase", "http_version", "text")]

    async with RawTestServer(refuse) as server:
        first, replayed = await on_two_turns(open_app, look)
    assert first == replayed and first[1] == "No such order"
