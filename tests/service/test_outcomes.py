"""Every front end is told what really happened, and is given forms that a person can correct."""

from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from bide import Ask, Ready
from orchestrator.service.actors import person
from schemas.actors import Sender
from schemas.attachments import Upload
from schemas.controls import Pause, Retry
from schemas.forms import forms
from support.embedded import script, service_of, settle, start
from support.steps import COLOUR, refused


async def test_a_control_that_did_something_else_says_so(open_app):
    app = await open_app(agent=script(Ask(prompt="?")))
    await app.submit("first")
    await app.submit("second", after=1)
    await settle(app)
    replies, sender = service_of(app).replies, Sender(person())
    assert "not paused" in (await replies.control(sender, 1, Pause())).instead
    assert "waits for ticket 1" in (await replies.control(sender, 2, Retry())).instead
    assert "No turn was interrupted" in (await replies.say(sender, 2, "Hello", now=True)).instead
    assert (await replies.control(sender, 2, Pause())).instead == ""


@pytest.mark.parametrize(
    ("field", "sizes"), [({"type": "string"}, [2, 1]), ({"type": "string", "format": "password"}, [1, 1, 1])]
)
async def test_only_the_same_question_is_grouped_and_never_a_password(open_app, field, sizes):
    async def asks(turn):
        return Ask(prompt=turn.ticket.title, form=COLOUR | {"properties": {"colour": field}})

    app = await open_app(slots=1, agent=script(asks))
    for title in ("same", "same", "other"):
        await app.submit(title)
    await settle(app)
    inbox = service_of(app).inbox.live()
    await inbox.refresh()
    assert [len(group.attentions) for group in await inbox.groups()] == sizes


async def test_files_go_with_a_rejection(open_app):
    agent = script(Ready())
    app = await open_app(agent=agent)
    await app.submit("job")
    await settle(app)
    await service_of(app).replies.reject(Sender(person()), "1.1", "See this", uploads=(Upload("shot.png", b"x"),))
    await settle(app)
    assert agent.seen[1][0]["attachments"][0].endswith("shot.png") and agent.seen[1][1]["note"] == "See this"


class Order(BaseModel):
    price: Decimal
    items: list[str] = Field(min_length=1)
    secret: SecretStr

    @field_validator("price")
    @classmethod
    def is_cheap(cls, price):
        assert price < 10
        return price


async def test_a_refused_answer_comes_back_to_be_corrected_and_a_decimal_keeps_its_digits(open_app):
    async def flow(job):
        return str((await job.ask("Which?", Order)).price)

    app = await start(open_app, flow)
    with refused("invalid_answer", "items: it is empty") as caught:
        await app.answer("1.1", {"price": "1", "items": [], "secret": "made-up"})
    assert caught.value.field == "items"
    await app.answer("1.1", {"price": 20, "items": ["tea"], "secret": "made-up"})
    again = forms.fields((await settle(app)).attentions[0].form)
    assert [(it.to_begin_with, it.default) for it in again] == [(20, None), (["tea"], None), (None, None)]
    await app.answer("1.2", {"price": "0.10000000000000000001", "items": ["tea"], "secret": "made-up"})
    assert (await settle(app)).result == "0.10000000000000000001"


async def test_a_search_finds_a_label_or_a_number(database, open_app):
    app = await open_app(agent=script())
    await app.submit("first", labels=["Needs docs"])
    await app.submit("second")
    assert [[it.id for it in await app.ls(search=words)] for words in ("needs docs", "#2")] == [[1], [2]]
