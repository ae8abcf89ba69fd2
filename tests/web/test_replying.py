"""Replying in real Chromium: what was shown is what happens, and what was typed is delivered or given back."""

import re
from decimal import Decimal

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, field_validator

from bide import Action, Orchestrator
from orchestrator.service.actors import person
from support.embedded import script, service_of, settle
from support.pages import DESK, box, press, strike
from support.repository import commit, in_a_worktree, writes
from support.waits import form_of, under_review, waiting

AWKWARD = "a\u00a0b 👨\u200d👩\u200d👧 می\u200cخواهم 1"
with_and_without_scripts = pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])


async def test_an_edit_applies_even_when_folded_and_changes_no_other_character(app, visit):
    commands = [f"echo {AWKWARD}\r\nmore\r\n", f"printf '\\r\\xa0' \\\r{AWKWARD}\n\\\u00a0"]
    await waiting(app, *({"run": command} for command in commands))
    page = await visit("/", java_script_enabled=False)
    for number, command in enumerate(commands, 1):
        await page.goto(f"/attentions/{number}.1")
        await page.get_by_text("Edit it first").click()
        box = page.get_by_label("command")
        await box.fill((await box.input_value()).replace(" 1", " 2"))
        await page.get_by_text("Edit it first").click()
        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_have_text(f"{number}.1 was approved, with edits, by reviewer.")
        assert (await settle(app, number)).result == {"command": command.replace(" 1", " 2")}
    await page.goto("/tickets/1")
    await expect(page.locator("#history")).to_contain_text("Edited first, so that command is")


async def test_a_form_gives_what_the_person_meant_or_asks(app, visit):
    fields = {
        "cleared": {"type": "string", "default": "usual"},
        "lines": {"type": "string", "default": "one\r\ntwo\n"},
        "size": {"enum": ["小", "大"]},
        "colour": {"type": ["string", "null"], "enum": ["red", None], "default": "red"},
        "n": {"title": "Share of users", "type": "number"},
        "tags": {"type": "array", "items": {"enum": ["x", "y"]}, "default": ["x"]},
        "guests": {"type": "array", "items": {"type": "string"}, "default": ["one"]},
        "key": {"type": "string", "format": "password"},
        "words": {"type": "string"},
        "day": {"type": "string", "format": "date"},
        "kept": {"type": "string", "format": "date-time", "default": "2030-01-31T09:00:00Z"},
        "moment": {"type": "string", "format": "date-time"},
    }
    await waiting(
        app, {"ask": "Which?", "form": {"title": "Release", "description": "For Friday.", "properties": fields}}
    )
    page = await visit("/attentions/1.1", timezone_id="Asia/Tokyo")
    await expect(page.locator("#offered").get_by_text("For Friday.")).to_be_visible()
    await expect(page.get_by_label("kept")).to_have_value("2030-01-31T18:00")
    await page.get_by_label("大").check()
    for group in ("size", "colour"):
        await page.get_by_role("group", name=group).get_by_label("No answer").check()
    await page.get_by_label("x", exact=True).uncheck()
    typed = {"guests": "a, b\nc", "cleared": "", "Share of users": "1,5", "key": "hunter2", "words": f"{AWKWARD}\nmore"}
    for label, text in (typed | {"day": "2030-02-01", "moment": "2030-02-01T08:30"}).items():
        await page.get_by_role("region", name="question").get_by_label(label).fill(text)
    await press(page, "Answer")
    await expect(page.get_by_role("alert")).to_contain_text("Share of users: the comma in '1,5'")
    assert "hunter2" not in await page.content() + await page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    await expect(page.get_by_label("Share of users")).to_have_attribute("aria-invalid", "true")
    await page.get_by_label("Share of users").fill("1.5")
    await press(page, "Answer")
    await expect(page.get_by_role("alert")).to_contain_text("key was not kept. Type it again.")
    await page.locator("[type=password]").fill("hunter2")
    await press(page, "Answer")
    assert (await settle(app)).result[0]["values"] == {
        "cleared": "",
        "lines": "one\r\ntwo\n",
        "colour": None,
        "n": 1.5,
        "tags": [],
        "guests": ["a, b", "c"],
        "key": "hunter2",
        "words": f"{AWKWARD}\nmore",
        "day": "2030-02-01",
        "kept": "2030-01-31T09:00:00Z",
        "moment": "2030-02-01T08:30:00+09:00",
    }


async def test_without_scripts_text_for_a_card_that_has_gone_is_given_back(project, app, visit, clock):
    project.write("policy.toml", '[defaults.action]\nstrength = "soft"\ntimeout = "1h"')
    await waiting(app, {"ask": "Why?", "form": form_of(why={"type": "string"})}, {"run": "make"})
    page = await visit("/attentions/1.1", java_script_enabled=False)
    await page.get_by_label("why").fill(AWKWARD)
    await app.answer("1.1", "first", by="another")
    await press(page, "Answer")
    await expect(page.get_by_role("alert")).to_contain_text("already answered by another")
    await expect(page.get_by_label("Not sent")).to_have_value(AWKWARD)

    await page.goto("/attentions/2.1")
    await box(page, "Note").fill("Too late")
    clock.advance(hours=2)
    await settle(app)
    await press(page, "Reject")
    await expect(page.get_by_role("alert")).to_contain_text("expired")
    await expect(box(page, "Message")).to_have_value("Too late")


@with_and_without_scripts
async def test_text_is_given_back_when_the_session_has_ended(app, site, visit, clock, scripts):
    await waiting(app, {"blocked": "Stuck"})
    page = await visit("/tickets/1", java_script_enabled=scripts)
    await box(page, "Message").fill("After a month")
    clock.advance(days=31)
    await press(page, "Resume")
    await expect(page.get_by_label("Not sent")).to_have_value("After a month")
    await page.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(page, "Sign in")
    await expect(box(page, "Message")).to_have_value("After a month" if scripts else "")


async def test_each_button_says_what_it_does_and_none_drops_text_unasked(app, visit):
    await waiting(app, {"run": "make"}, {})
    page = await visit("/tickets/2", java_script_enabled=False)
    await expect(page.get_by_role("button", name="Approve")).to_have_accessible_description(
        "Accepts the work. Your note is only kept in history."
    )
    await page.goto("/tickets/1")
    await expect(page.locator("#effect-message")).to_contain_text("does not approve the action")
    await box(page, "Note").fill("go ahead")
    for button in ("Pause", "Stop"):
        await press(page, button)
        await expect(page.get_by_role("alertdialog")).to_contain_text("would not send your text")
        await press(page, "No")
        await expect(box(page, "Note")).to_have_value("go ahead")
    assert (await app.show(1)).attentions[0].id == "1.1"
    await press(page, "Approve")
    assert "/tickets/1" in page.url
    assert (await settle(app)).summary == "proceed" and "go ahead" in [event.text for event in await app.log(1)]


async def test_a_password_beside_a_message_is_asked_about_only_once(app, visit):
    await waiting(app, {"ask": "Key?", "form": form_of(key={"type": "string", "format": "password"})})
    page = await visit("/attentions/1.1")
    await page.locator("[type=password]").fill("hunter2")
    await box(page, "Message").fill("Here it is")
    await press(page, "Answer")
    await press(page, "Yes, answer")
    await page.locator("[type=password]").fill("hunter2")
    await press(page, "Answer")
    assert (await settle(app)).result[0]["values"] == {"key": "hunter2"}


async def test_a_form_that_a_validator_refused_comes_back_filled_in(project, app, visit):
    class Order(BaseModel):
        item: str
        price: Decimal

        @field_validator("price")
        @classmethod
        def is_low(cls, price):
            assert price < 10, "too dear"
            return price

    async def flow(job):
        order = await job.ask("What?", form=Order)
        return f"{order.item} {order.price}"

    async with Orchestrator.open(project.folder, executors={"flow": flow}) as other:
        await other.submit("Buy")
        await settle(other)
        page = await visit("/tickets/1")
        await page.get_by_label("Item").fill("Tea")
        await page.get_by_label("Price").fill("12.50")
        await press(page, "Answer")
        await settle(other)
        await expect(page.get_by_label("Item")).to_have_value("Tea")
        await page.get_by_label("Price").fill("2.50")
        await press(page, "Answer")
        assert (await settle(other)).result == "Tea 2.50"


async def test_stop_and_retry_ask_first_and_a_retry_takes_the_message(app, visit):
    await waiting(app, {"blocked": "Stuck"})
    page = await visit("/tickets/1")
    await press(page, "Stop")
    assert (await app.show(1)).phase == "person/blocked"
    await press(page, "Yes, stop")
    await box(page, "Message").fill("Once more")
    await press(page, "Retry")
    assert (await app.show(1)).phase == "ended/cancelled"
    await press(page, "Yes, retry")
    await expect(box(page, "Message")).to_have_value("")
    assert (await settle(app)).result[0]["text"] == "Once more"


async def test_a_post_that_comes_twice_is_applied_once_and_leaves_the_next_review_alone(app, visit):
    await waiting(app, {}, {"run": "make"})
    page = await visit("/", java_script_enabled=False)

    async def dies_after_the_commit(route):
        await route.fetch(max_redirects=0)
        await settle(app)
        await route.continue_()

    for path, label, button in (("/tickets/1", "Note", "Ask for changes"), ("/tickets/2", "Note", "Send as a message")):
        await page.goto(path)
        await box(page, label).fill("Shorter")
        await page.route("**/tickets/*", dies_after_the_commit, times=1)
        await press(page, button)
        await expect(page.get_by_role("status")).to_contain_text("arrived twice, and was done once")
        assert await page.get_by_label("Not sent").count() == 0
    assert [(ticket.inputs, ticket.attentions[0].number) for ticket in await app.ls()] == [(1, 2), (1, 2)]


async def test_an_action_that_may_have_run_says_so_first(project, app, visit):
    async def cut_off(turn):
        if (await turn.gate(Action(tool="shell", args={"command": "pay"}))).outcome == "proceed":
            raise OSError("gone")

    project.write("policy.toml", '[[rule]]\non = "action"\ncommand = "pay"\nstrength = "hard"')
    async with Orchestrator.open(project.folder, executors={"payer": script(cut_off)}) as other:
        await other.submit("Pay")
        assert not (await settle(other)).attentions[0].may_have_run
        await other.approve("1.1")
        await settle(other)
        await other.resume(1)
        assert (await settle(other)).attentions[0].may_have_run
    page = await visit("/")
    await expect(page.locator(".row")).to_contain_text("MAY HAVE RUN")
    await page.locator(".row").click()
    await expect(page.locator("#offered > p").first).to_contain_text("may already have run")
    assert "MAY HAVE RUN" in project.bide("inbox").out and "may already have run" in project.bide("show", 1).out


async def test_keys_decide_a_group_allow_similar_and_add_a_rule(project, app, visit):
    await waiting(app, *[{"run": "npm install"}] * 3, {"run": "ruff check src"}, {"run": "make all"})
    page = await visit("/", viewport=DESK)
    await expect(page.locator(".row").first).to_contain_text("3 tickets together")
    await page.keyboard.press("j")
    for key in ("Enter", "a", "l", "w"):
        await strike(page, key)
    await expect(page.get_by_role("alertdialog")).to_contain_text('command = "make all"')
    await press(page, "Yes, add the rule")
    assert await app.inbox() == [] and "make all" in (project / "policy.toml").read_text()
    assert any("rest of the ticket" in event.text for event in await app.log(4))


async def test_comments_on_lines_outlast_a_reload_and_go_together(project, app, visit):
    commit(project, {"q.sql": "-- comment\nselect 1;\n"})
    files = {"q.sql": "select 2;\n", "uv.lock": f"locked {AWKWARD}\n"} | {
        f"z/{number}.py": "x = 1\n" * 20 for number in range(300)
    }
    agent = in_a_worktree(writes(files), writes({"q.sql": "-- comment\nselect 3;\n"}))
    async with Orchestrator.open(project.folder, executors={"tree": agent}) as other:
        await other.submit("Change it")
        await settle(other)
        page = await visit("/attentions/1.1")
        await expect(page.locator(".line.removed").first).to_have_text("-- comment")
        assert await page.locator(".file").count() == 302 and await page.get_by_text("locked").count() == 0
        await page.locator(".file summary", has_text="uv.lock").click()
        for line, text in (("locked", "Why?"), ("-- comment", "Keep this"), ("select 2;", "Three")):
            await page.locator(".line", has_text=line).locator(".numbers").click()
            await page.keyboard.type(text)
        await page.reload()
        await expect(page.get_by_label("Comment on q.sql:1")).to_have_value("Three")
        await press(page, "Approve")
        await expect(page.get_by_role("alertdialog")).to_contain_text("would not send your comments")
        await press(page, "Ask for changes")
        await settle(other)
    assert "q.sql, removed line 1: Keep this\n> -- comment" in agent.seen[1][0]["note"]
    assert len(agent.seen[1][0]["comments"]) == 3 and f"> locked {AWKWARD}" in agent.seen[1][0]["note"]
    await page.goto("/tickets/1")
    await expect(page.locator(".line.removed + .earlier-comment")).to_contain_text("Three")
    await expect(page.locator(".line.added + .earlier-comment")).to_contain_text("Keep this")
    assert await page.get_by_text("it was not sent").count() == 0


async def test_an_edit_made_by_hand_after_the_page_was_drawn_is_shown_before_approval(project, app, visit):
    file = await under_review(project, app)
    page = await visit("/attentions/1.1", java_script_enabled=False)
    file.write_text("by hand\n")
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("edited by hand")
    await expect(page.locator(".line.added", has_text="by hand")).to_be_visible()
    await press(page, "Check again")
    await settle(app)
    await page.reload()
    await page.locator("[name=comments]").fill("a.txt:1: Good\n")
    await press(page, "Ask for changes")
    assert "a.txt:1: Good\n> by hand" in [event.text for event in await app.log(1)]


async def test_submit_with_files_edit_beside_another_person_and_fork(app, visit, tmp_path):
    (file := tmp_path / "页面.html").write_text("<script>alert(1)</script>")
    page = await visit("/tickets/new", timezone_id="America/New_York")
    await page.get_by_label("Title").fill("Look")
    await page.get_by_label("Body").fill(f"# Why\n{AWKWARD}")
    await page.get_by_label("Attach files").set_input_files(file)
    await page.get_by_text("More options").click()
    await page.get_by_label("Priority").fill("high")
    await page.get_by_label("Start at").fill("2040-01-31T09:00")
    await press(page, "Submit")
    await expect(page.get_by_text("Choose them again: 页面.html")).to_be_visible()
    await expect(page.get_by_label("Priority")).to_have_accessible_error_message(re.compile("not a whole number"))
    await page.get_by_label("Attach files").set_input_files(file)
    await page.get_by_label("Priority").fill("2")
    await press(page, "Submit")
    await expect(page.locator("#standing")).to_contain_text("waits for its start, at 2040-01-31 09:00:00")
    async with page.expect_download():
        await page.get_by_role("link", name="页面.html").click()
    assert (await app.show(1)).body == f"# Why\n{AWKWARD}"

    await app.edit(1, body=f"{AWKWARD}\r\nend\r\n")
    await page.goto("/tickets/1/edit")
    await page.get_by_label("Body").fill(f"{AWKWARD}0\nend\n")
    await app.edit(1, title="Renamed", by="another")
    await press(page, "Save")
    ticket = await app.show(1)
    assert (ticket.title, ticket.body, ticket.priority) == ("Renamed", f"{AWKWARD}0\r\nend\r\n", 2)
    await press(page, "Pause")
    await box(page, "Message").fill("Half a thought")
    async with page.expect_popup() as opened:
        await page.get_by_role("button", name="Fork from here").click()
    await expect((await opened.value).locator("#standing")).to_contain_text("Ticket 2")
    await expect(box(page, "Message")).to_have_value("Half a thought")


async def test_files_are_never_left_out_unsaid_and_a_large_one_hides_no_text(app, visit, clock, tmp_path):
    (file := tmp_path / "log.txt").write_bytes(b"x" * 20_000_000)
    await waiting(app, {"run": "make"})
    page = await visit("/tickets/1", java_script_enabled=False)
    await box(page, "Note").fill("See the log")
    await page.get_by_label("Attach files").set_input_files(file)
    await press(page, "Approve")
    await expect(page.get_by_role("alertdialog")).to_contain_text("would not send your files")
    await press(page, "Reject")
    await expect(page.get_by_role("alertdialog")).to_contain_text("would not send your files")
    await page.get_by_label("Attach files").set_input_files(file)
    clock.advance(days=31)
    await press(page, "Reject")
    await expect(page.get_by_label("Not sent").last).to_have_value("See the log")


async def test_signing_out_ends_the_session_and_signing_in_returns_to_the_page(project, app, site, visit):
    await under_review(project, app)
    for path in ("/tickets?search=a+%E4%B8%AD&phase=person", "/tickets/1/diff"):
        page = await visit(path)
        assert page.url == site.url + path
    (cookie,) = await page.context.cookies()
    assert cookie["httpOnly"] and cookie["value"] != site.tokens["reviewer"]
    await press(page, "Sign out")
    await page.context.add_cookies([cookie])
    assert (await page.goto("/")).status == 401
    assert (
        await site("/api/tickets", who=None, headers={"Authorization": f"Bearer {cookie['value']}"})
    ).status_code == 401
    page = await visit("/")
    await service_of(app).tokens.revoke(person(), "reviewer")
    await app.submit("Not for that session", executor="agent")
    await expect(page.locator("#offline")).to_be_visible()
    assert (await page.goto("/")).status == 401
