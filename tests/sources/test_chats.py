"""Slack and Feishu. Every event is delivered twice."""

import json
from contextlib import closing
from dataclasses import astuple
from datetime import UTC, datetime

import pytest

from bide import Ask, Blocked, Planned, Ready
from orchestrator.sources.running import check_sources
from support.chats import Feishu, Slack, within
from support.embedded import eventually, in_phase, running, script, service_of, sync
from support.relay import refusal
from support.repository import commit, in_a_worktree, runs, writes
from support.services import Emulate
from support.waits import AsTold, form_of

DONE = Ready(summary="Done.")


@pytest.fixture(scope="session")
def emulated_slack():
    with closing(Emulate("slack")) as server:
        yield server


@pytest.fixture(params=["slack", "feishu"])
async def chat(request, project, monkeypatch):
    service = Slack(request.getfixturevalue("emulated_slack").url) if request.param == "slack" else Feishu("")
    async with service.running():
        await service.create()
        for name, value in service.variables.items():
            monkeypatch.setenv(name, value)
        project.write("bide.toml", 'web_url = "https://bide.example"\n' + service.table())
        yield service


async def test_a_mention_is_a_ticket_and_its_thread_takes_messages_from_listed_people(chat, open_app):
    app = await open_app(w=(worker := script(Blocked(reason="No key."), DONE)))
    async with running(app):
        await chat.write("Only talk.")
        await chat.write("Do my work", by="outsider", to_the_bot=True)
        await chat.shows("Only the people in this source's list")
        thread = await chat.write("修复 a < b & c\nThe body", to_the_bot=True)
        assert (await chat.card("1.1"))["thread"] == thread
        await chat.write("Send me the key.", thread, by="outsider")
        await chat.write("It is in the vault.", thread)
        await chat.shows("1.1 was released by writer")
        assert await chat.press(await chat.card("1.2"), "Approve") is None
        assert [it["thread"] for it in await chat.shows("has ended: succeeded")] == [thread]
    (ticket,) = await app.ls(all=True)
    assert (ticket.title, (await app.show(1)).body) == ("修复 a < b & c", "The body")
    assert [(it["text"], it["by"]) for it in worker.seen[1]] == [("It is in the vault.", "writer")]
    assert len(await chat.posts()) == 6


async def test_actions_are_approved_edited_rejected_and_updated_wherever_they_are_decided(chat, open_app):
    app = await open_app(w=AsTold(kind="told"))
    async with running(app):
        for command in ("echo <!channel> @all 1", "make", "make test", "x " * 5000):
            await app.submit("<!everyone> <at id=all></at>", data={"run": command})
        first, second, _, long = [await chat.card(f"{number}.1") for number in range(1, 5)]
        assert "Only the people" in await chat.press(first, "Approve", by="outsider")
        assert await chat.press(first, "Approve", {"command": "echo 2"}) is None
        assert await chat.press(second, "Reject", {"Note": "Not now."}) is None
        await app.approve("3.1", by="another")
        for text in ("1.1 was approved, with edits, by writer", "2.1 was rejected by writer", "by another"):
            (updated,) = await chat.shows(text)
            assert chat.buttons(updated) == ["Open in bide"]
        assert "already rejected" in await chat.press(second, "Approve")
        assert chat.buttons(long) == ["Reject", "Open in bide"]
        assert (await in_phase(app, 1, "person/review")).result == {"command": "echo 2"}
    assert "Not now." in [event.text for event in await app.log(2)]
    # Neither service reads a mention in these three kinds of text.
    for post in await chat.posts():
        for part in within(post["content"]):
            if any(isinstance(text, str) and "<!" in text for text in part.values()):
                assert part.get("type", part.get("tag")) in ("plain_text", "text")
    assert not any("<!" in sent.form.get("text", "") for sent in chat.sent if sent.url.name == "chat.postMessage")


async def test_every_type_of_field(chat, open_app):
    form = form_of(
        words={"type": "string"},
        count={"type": "integer"},
        sure={"type": "boolean"},
        size={"enum": ["小", "大"]},
        tags={"type": "array", "items": {"enum": ["x", "y", "z"]}},
        day={"type": "string", "format": "date"},
        moment={"type": "string", "format": "date-time"},
    )
    entries = {"words": "a\nb", "count": "3", "sure": ["yes"], "size": ["大"], "tags": ["x", "z"]}
    entries |= {"day": "2030-01-31", "moment": datetime(2030, 1, 31, 9, tzinfo=UTC)}
    app = await open_app(w=(worker := script(Ask(prompt="Which?", form=form), DONE)))
    async with running(app):
        await app.submit("Ask")
        card = await chat.card("1.1")
        assert "count" in await chat.press(card, "Answer", entries | {"count": "many"})
        assert await chat.press(card, "Answer", entries) is None
        await chat.shows("1.1 was answered by writer")
        await in_phase(app, 1, "person/review")
    read = {"count": 3, "sure": True, "size": "大", "moment": "2030-01-31T09:00:00+00:00"}
    assert worker.seen[1][0]["values"] == entries | read


async def test_a_review_has_its_files_and_a_link(chat, project, open_app):
    commit(project, {"a.txt": "a\n"})
    app = await open_app(w=in_a_worktree(writes({"a.txt": "b\n", **{f"文件/{n}.txt": "x\n" for n in range(300)}})))
    await app.submit("Change")
    await sync(app)
    shown = json.dumps((await chat.card("1.1"))["content"])
    assert all(text in shown for text in ("a.txt  +1 -1", "and 271 more", "https://bide.example/attentions/1.1"))


async def test_what_is_written_while_bide_is_away_applies_once_through_crashes(chat, open_app, crashes):
    chat.lose_each_answer_once(chat.is_a_post)
    app = await open_app(w=(worker := script(Blocked(reason="No key."), Blocked(reason="Still none."))))
    await sync(app)
    thread = await chat.write("Do it", to_the_bot=True, deliveries=0)
    await sync(app)
    await chat.write("Here.", thread, deliveries=0)
    await sync(app)
    assert [[it["text"] for it in inputs] for inputs in worker.seen] == [[], ["Here."]]
    assert len(await app.ls(all=True)) == 1 and len(await chat.posts()) == 3


async def test_a_dropped_connection_is_opened_again_and_misses_nothing(chat, open_app):
    app = await open_app(w=script(Blocked(reason="No key."), DONE))
    async with running(app):
        await app.submit("Local")
        thread = (await chat.card("1.1"))["thread"]
        await chat.write("Here.", thread, deliveries=0)
        await (await eventually(lambda: chat.socket)).close()
        await chat.shows("1.1 was released by writer")


async def test_a_bad_token_stalls_no_ticket_and_is_reported(chat, open_app):
    chat.instead = lambda sent: refusal(200, {"ok": False, "error": "invalid_auth", "code": 10014, "msg": "invalid"})
    app = await open_app(w=script(DONE))
    await app.submit("Local")
    await app.run(until_idle=True)
    (problem,) = await service_of(app).sources.problems()
    assert "invalid" in problem and (await app.show(1)).phase == "person/review"
    chat.instead = lambda sent: None
    await sync(app)
    assert await chat.card("1.1")


async def notes_of(app, ticket):
    return [event.text for event in await app.log(ticket) if event.type == "noted" and event.by == "bide"]


@pytest.mark.parametrize(("reason", "tries"), [("permanent", 1), ("unknown", 5)])
async def test_a_post_that_is_refused_stalls_no_other_and_is_noted_in_history(chat, open_app, reason, tries):
    def is_refused(sent):
        return chat.is_a_post(sent) and b"Unwelcome" in sent.body

    chat.instead = lambda sent: chat.refusal(getattr(chat, reason)) if is_refused(sent) else None
    app = await open_app(w=AsTold(kind="told"))
    await app.submit("First", data={"ask": "Unwelcome?"})
    await app.submit("Second", data={"ask": "Welcome?"})
    await sync(app)
    assert await chat.shows("Welcome?") and await chat.shows("1.1 waits for a person, but its card was refused")
    (note,) = await notes_of(app, 1)
    assert "The card for 1.1 was not posted" in note and str(getattr(chat, reason)) in note
    assert sum(map(is_refused, chat.sent)) == tries


async def test_a_refused_title_and_a_refused_update_stall_nothing(chat, open_app):
    def is_refused(sent):
        return chat.is_a_post(sent) and ((b"Ticket" in sent.body and b"Odd" in sent.body) or b"answered" in sent.body)

    chat.instead = lambda sent: chat.refusal(chat.permanent) if is_refused(sent) else None
    app = await open_app(w=AsTold(kind="told"))
    await app.submit("Odd", data={"ask": "Which?"})
    await sync(app)
    await app.answer("1.1", "That one.")
    await sync(app)
    assert (await chat.card("1.2"))["thread"] == (await chat.card("1.1"))["thread"]
    (note,) = await notes_of(app, 1)
    assert "The outcome of 1.1 was not posted" in note


async def test_no_post_is_given_up_while_the_bot_may_not_post_at_all(chat, open_app):
    chat.instead = lambda sent: chat.refusal(chat.muted) if chat.is_a_post(sent) else None
    app = await open_app(w=script(DONE))
    await app.submit("Local")
    for _ in range(6):
        await app.run(until_idle=True)
    chat.instead = lambda sent: None
    await sync(app)
    assert await chat.card("1.1") and await notes_of(app, 1) == []


@pytest.mark.parametrize("chat", ["feishu"], indirect=True)
async def test_a_card_whose_buttons_are_named_as_they_used_to_be(chat, open_app):
    app = await open_app(w=script(DONE))
    async with running(app):
        await app.submit("Local")
        card = await chat.card("1.1")
        card = json.loads(json.dumps(card).replace("approve_1_1", "approve"))
        assert "nothing was done" in await chat.press(card, "Approve")
        chat.sends_values = True
        assert await chat.press(card, "Approve") is None
        await in_phase(app, 1, "ended/succeeded")


async def test_a_login_in_netrc_is_not_used(chat, open_app, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login made password up\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    app = await open_app(w=script(DONE))
    await app.submit("Local")
    await app.run(until_idle=True)
    assert await service_of(app).sources.problems() == [] and await chat.card("1.1")


async def test_doctor_names_each_missing_permission_and_posts_nothing(chat, open_app):
    app, needed = await open_app(w=script(DONE)), set(chat.permissions)
    for missing in [set(), *({name} for name in needed), needed]:
        chat.permissions = needed - missing
        ((_, status, text),) = [astuple(it)[:3] async for it in check_sources(service_of(app))]
        assert status == ("problem" if missing else "ok"), text
        assert not missing or {name for name in needed if name in text} == missing, text
    assert not any(map(chat.is_a_post, chat.sent)) and chat.socket is None


LOGIN = Ask(prompt="Log in.", form=form_of(name={"type": "string"}, key={"type": "string", "format": "password"}))


async def test_a_form_with_a_password_links_to_its_page_and_takes_nothing_from_the_chat(chat, open_app, monkeypatch):
    app = await open_app(w=(worker := script(LOGIN)))
    async with running(app):
        await app.submit("Ask")
        card = await chat.card("1.1")
        assert chat.buttons(card) == ["Let it decide", "Open in bide"]
        assert not any(it.get("tag") == "input" for it in within(card["content"]))
        assert "Answer it on its page: https://bide.example/attentions/1.1" in json.dumps(card)
        await chat.write("hunter2", card["thread"])
        await chat.shows("delete the message and change the password")
        assert await chat.press(card, "Let it decide") is None
        await chat.card("1.2")

        with monkeypatch.context() as as_an_earlier_version:
            as_an_earlier_version.setattr("orchestrator.sources.chat.controls.has_a_password", lambda attention: False)
            await app.submit("Ask again")
            old = await chat.card("2.1")
        assert "none is taken from a chat" in await chat.press(old, "Answer", {"name": "a", "key": "hunter2"})
    assert [it.id for it in (await app.show(2)).attentions] == ["2.1"]
    assert "hunter2" not in str([worker.seen, await app.log(1), await app.log(2), await chat.posts()])


async def test_a_password_that_was_typed_while_bide_was_away_is_not_taken_later(chat, project, open_app):
    project.write("bide.toml", chat.table())
    app = await open_app(w=(worker := script(LOGIN, DONE)))
    await app.submit("Ask")
    await sync(app)
    card = await chat.card("1.1")
    assert "Answer it in a terminal, with: bide inbox" in json.dumps(card)
    await chat.write("hunter2", card["thread"], deliveries=0)
    await app.answer("1.1", {"name": "a", "key": "another one"})
    await sync(app)
    assert await chat.shows("nothing was passed on")
    assert "hunter2" not in str([worker.seen, await app.log(1)])


PARTS = [{"key": "a", "title": "Parse it", "body": "Use the library."}, {"key": "b", "title": "Save it", "after": "a"}]


async def test_a_plan_has_its_tickets_and_is_sent_back_or_approved(chat, project, open_app):
    commit(project, {"a.txt": "a\n"})
    plans = Planned(text="Long. " * 2000, tickets=PARTS), Planned(text="Short.", tickets=PARTS)
    app = await open_app(w=(worker := script(*plans, Blocked(reason="Later."))))
    async with running(app):
        await app.submit("Move", plan=True)
        long = await chat.card("1.1")
        assert chat.buttons(long) == ["Send back", "Open in bide"]
        for text in ("The rest is left out", "Ticket b: Save it", "cannot be approved here", "approve it on its page"):
            assert text in json.dumps(long)
        assert await chat.press(long, "Send back", {"Note": "Say less."}) is None
        short = await chat.card("1.2")
        assert chat.buttons(short) == ["Approve", "Send back", "Open in bide"]
        for text in ("Short.", "Use the library.", "Ticket b: Save it (by w, after a)", "Approving makes 2 tickets"):
            assert text in json.dumps(short)
        assert await chat.press(short, "Approve") is None
        (approved,) = await chat.shows("1.2 was approved by writer")
        assert "Save it" in json.dumps(approved) and "Approving" not in json.dumps(approved)
        await chat.card("2.1")
    assert "Say less." in str(worker.seen[1]) and (await app.show(3)).title == "Save it"


async def test_attempts_lead_with_evidence_and_approving_one_updates_the_others(chat, project, open_app):
    commit(project, {"a.txt": "a\n"})
    app = await open_app(w=in_a_worktree(runs("echo b > a.txt", Ready(summary="All tests pass."))))
    await app.attempts("Change", times=2)
    async with running(app):
        first, second = await chat.card("1.1"), await chat.card("2.1")
        shown = json.dumps(first)
        in_order = ["No check ran", "in its own words", "All tests pass.", "bide diff 1", "stops the others: 2."]
        assert sorted(in_order, key=shown.index) == in_order
        assert await chat.press(first, "Approve") is None
        (stopped,) = await chat.shows("2.1 was withdrawn: another attempt, ticket 1, was accepted.")
        assert stopped["id"] == second["id"] and chat.buttons(stopped) == ["Open in bide"]
        assert "Approving" not in json.dumps(stopped)
        assert "withdrawn" in await chat.press(second, "Approve")
