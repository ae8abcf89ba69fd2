"""What a flow is given back: typed results, answers, and exceptions with all their attributes."""

import copy
import dataclasses
import json
import subprocess
import threading
from collections import defaultdict
from datetime import date, datetime
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import aiohttp
import pytest
from pydantic import BaseModel, Field, SecretStr, TypeAdapter

from bide import Transient
from support.embedded import settle, start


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


async def test_an_annotated_step_returns_its_model_which_still_reads_as_a_dict(open_app):
    for plan in await on_two_turns(open_app, lambda job: job.step("plan", partial(make_plan))):
        assert isinstance(plan, Plan) and plan == PLAN and PLAN.__eq__(plan)
        assert (plan.tasks[0].due, plan.shout(), plan.model_dump()) == (DAY, "P", PLAN.model_dump())
        assert TypeAdapter(list[Plan]).dump_python([plan], mode="json", warnings="error") == [PLAIN]
        assert plan == PLAIN == {**plan} == json.loads(json.dumps(plan)) == dict(plan.items())
        assert (plan["tasks"][0]["due"], plan.get("other"), str(plan)) == ("2030-01-31", None, str(PLAIN))
        assert Plan(**plan) == Plan.model_validate(plan) == copy.deepcopy(plan)


async def test_dataclasses_and_containers_are_typed_and_what_does_not_fit_stays_plain(open_app):
    def orders() -> dict[str, list[Order | None]]:
        return {"open": [Order(["tea"], DAY), None]}

    def wrong() -> Plan:
        return {"other": 1}

    async def look(job):
        return await job.step("orders", orders), await job.step("wrong", wrong), await job.step("bare", lambda: PLAN)

    for found, misfit, bare in await on_two_turns(open_app, look):
        order, nothing = found["open"]
        assert (dataclasses.asdict(order), order["items"], nothing) == ({"items": ["tea"], "due": DAY}, ["tea"], None)
        assert json.loads(json.dumps(order)) == dict(order.items()) == {"items": ["tea"], "due": "2030-01-31"}
        assert dataclasses.replace(order, items=[]) == Order([], DAY)
        assert (type(misfit), type(bare)) == (dict, dict)


async def test_a_change_to_a_typed_result_is_kept_whichever_way_it_was_made(open_app):
    async def flow(job):
        as_a_model, as_a_dict = await job.step("a", make_plan), await job.step("b", make_plan)
        as_a_model.tasks.clear()
        as_a_model.name = as_a_dict["name"] = "changed"
        return [as_a_model, as_a_dict]

    result = (await (await start(open_app, flow)).show(1)).result
    assert result == [{"name": "changed", "tasks": []}, PLAIN | {"name": "changed"}]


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
