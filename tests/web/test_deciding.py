"""No page takes a decision that was not meant, or says that something happened which did not."""

import asyncio
import json
import os
import sys

import pytest
from playwright.async_api import expect

from bide import Orchestrator
from support.embedded import running, settle
from support.pages import DESK, box, once_it_takes_a_decision, press, strike
from support.repository import commit, in_a_worktree, runs
from support.waits import form_of, under_review, waiting


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])
async def test_a_card_that_has_just_appeared_takes_no_tap_and_no_key(app, visit, scripts):
    await waiting(app, {"run": "deploy"})
    page = await visit("/", has_touch=True, is_mobile=True, java_script_enabled=scripts)
    # Time stands still for animations, so the card stays just as it appeared.
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Animation.enable")
    await devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    async with page.expect_navigation():
        await page.locator(".row").tap()
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    button = await page.get_by_role("button", name="Approve", exact=True).bounding_box()
    await page.touchscreen.tap(button["x"] + 10, button["y"] + 10)
    await page.keyboard.press("a")
    await page.get_by_text("Edit it first").tap()
    assert posts == []
    await devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    async with page.expect_navigation():
        await page.get_by_role("button", name="Approve", exact=True).tap()
    assert len(posts) == 1 and await app.inbox() == []


async def test_keys_do_nothing_behind_a_dialog(app, visit):
    await waiting(app, {"run": "deploy"})
    page = await visit("/tickets/1", viewport=DESK)
    await once_it_takes_a_decision(page)
    await page.keyboard.type("?aw")
    await expect(page.locator("#keys")).to_be_visible()
    await page.keyboard.press("Escape")
    await press(page, "Stop")
    await once_it_takes_a_decision(page)
    await page.keyboard.type("aw")
    await strike(page, "Escape")
    assert [it.id for it in await app.inbox()] == ["1.1"]
    await strike(page, "a")
    assert await app.inbox() == []


async def test_enter_on_a_viewed_box_presses_no_button(project, app, visit):
    await under_review(project, app)
    page = await visit("/tickets/1", viewport=DESK)
    await once_it_takes_a_decision(page)
    await page.get_by_label("Viewed").press("Enter")
    await press(page, "Ask for changes")
    await expect(box(page, "Note")).to_have_accessible_error_message("Say what should change.")
    assert [it.id for it in await app.inbox()] == ["1.1"]


async def test_only_the_same_question_is_grouped_whatever_the_address_says(app, visit):
    form = form_of(name={"type": "string"})
    await waiting(app, *({"ask": question, "form": form} for question in ("Who?", "Where?", "Who?")))
    page = await visit("/")
    await expect(page.locator(".row b")).to_have_text(["2 tickets together", "A ticket"])
    await page.goto("/attentions/1.1?with=2.1&with=3.1")
    await page.get_by_label("name").fill("Me")
    await strike(page, "Control+Enter")
    assert [it.id for it in await app.inbox()] == ["2.1"]


@pytest.mark.parametrize("decided", ["1.1", "2.1"])
async def test_a_reply_to_a_group_reaches_the_rest_and_names_each_outcome(app, visit, decided):
    await waiting(app, *[{"run": "make"}] * 3)
    page = await visit("/attentions/1.1?with=2.1&with=3.1")
    await box(page, "Note").fill("Not now")
    await app.approve(decided, by="another")
    await expect(page.locator("#offered")).to_contain_text(f"{decided} was approved by another.")
    await press(page, "Reject")
    late = f"{decided} was approved by another. Your reply came too late for it."
    outcomes = [late if id == decided else f"{id} was rejected by reviewer." for id in ("1.1", "2.1", "3.1")]
    await expect(page.get_by_role("status").locator("div")).to_have_text(outcomes)
    await expect(page.get_by_role("status")).not_to_contain_class("good")


async def test_a_notice_says_what_happened_and_goes_when_that_is_no_longer_so(app, visit):
    await waiting(app, {"run": "make"})
    await app.submit("Later", after=1)
    page = await visit("/tickets/1")
    await press(page, "Pause")
    await expect(page.get_by_role("status")).to_contain_text("It was not paused")
    await press(page, "Stop")
    await expect(page.locator(".edit-first textarea")).to_be_hidden()
    await page.goto("/tickets/2")
    await press(page, "Retry")
    await press(page, "Yes, retry")
    await expect(page.get_by_role("status")).to_have_text("It does not run yet, because it waits for ticket 1.")
    await press(page, "Pause")
    await expect(page.get_by_role("status")).to_have_text("It is paused.")
    await expect(page.locator("#standing .tag")).to_contain_text("Paused")
    await app.resume(2)
    await expect(page.get_by_role("status")).to_have_count(0)
    await press(page, "Stop")
    await press(page, "Yes, stop")
    await expect(page.get_by_role("status")).to_have_text("It was stopped.")
    await page.reload()
    await expect(page.get_by_role("status")).to_have_count(0)


async def test_a_reply_leads_to_the_next_wait_of_the_search_and_then_to_the_inbox(app, visit):
    for number, title in enumerate(("docs one", "other", "docs two", "docs three")):
        await waiting(app, {"run": f"make {number}"}, title=title)
    page = await visit("/?search=docs", viewport=DESK)
    await page.get_by_role("link", name="docs one").click()
    await page.wait_for_url("**/attentions/1.1?search=docs")
    for key, title in (("J", "docs two"), ("a", "docs three"), ("a", "docs one"), ("a", "Inbox 0")):
        await strike(page, key)
        await expect(page.get_by_role("heading", level=1)).to_have_text(title)
    await expect(page.get_by_role("searchbox")).to_have_value("docs")
    await expect(page.locator("#waits")).to_have_text("1")


async def test_a_key_that_is_in_use_is_named_and_the_form_is_kept(app, visit):
    await app.submit("The first", key="release")
    page = await visit("/tickets/new")
    await page.get_by_label("Title").fill("The second")
    await page.get_by_text("More options").click()
    await page.locator("[name=Key]").fill("release")
    await press(page, "Submit")
    await expect(page.get_by_role("alert")).to_contain_text("that is the key of ticket 1 (The first)")
    await expect(page.get_by_label("Title")).to_have_value("The second")


async def test_a_wrong_address_and_a_fork_after_signing_in_lead_to_pages(app, site, visit, clock):
    await waiting(app, {"run": "make"})
    page = await visit("/tickets/1")
    for path in ("/tikets", "/tickets/one", "/attentions/1.1/fork", "/tickets?after=x"):
        assert (await page.goto(path)).status == 404
        await expect(page.get_by_role("alert")).to_contain_text("There is no page at this address.")
    await page.goto("/tickets/1")
    clock.advance(days=31)
    async with page.expect_popup() as opened:
        await page.get_by_role("button", name="Fork from here").click()
    popup = await opened.value
    await popup.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(popup, "Sign in")
    assert popup.url == f"{site.url}/tickets/1"


async def test_a_plan_is_asked_for_edited_and_approved(app, visit):
    parts = [{"key": "one", "title": "First"}, {"key": "two", "title": "Second", "after": ["one"]}]
    page = await visit("/tickets/new")
    await page.get_by_label("Title").fill("Split it")
    await page.get_by_label("Plan first").check()
    await page.get_by_text("More options").click()
    await page.get_by_label("Data").fill(json.dumps({"plan": {"text": "Do it **twice**.", "tickets": parts}}))
    await press(page, "Submit")
    await settle(app)
    for part in ("#offered", "#events"):
        await expect(page.locator(f"{part} strong")).to_have_text("twice")
    await page.get_by_text("Edit it first").click()
    await page.get_by_label("Title of two").fill("Better")
    await press(page, "Approve")
    await expect(page.locator(".relatives li a")).to_have_text(["2 First", "3 Better"])


async def test_one_attempt_is_kept_lands_through_the_queue_and_is_undone(project, app, visit):
    commit(project, {"a.txt": "a\n"})
    agent = in_a_worktree(runs("echo by $BIDE_TICKET > a.txt"))
    async with Orchestrator.open(project.folder, executors={"tree": agent}) as other:
        await other.attempts("Change it", times=2)
        await settle(other)
        page = await visit("/", viewport=DESK)
        await page.get_by_role("link", name="2 attempts to compare").click()
        await expect(page.locator(".line.added")).to_have_text(["by 1", "by 2"])
        async with page.expect_navigation():
            await page.get_by_role("region", name="Ticket 2").get_by_role("button", name="Keep this one").click()
        await strike(page, "q")
        await expect(page.locator(".row")).to_contain_text("It waits for its turn in the merge queue for main")
        await settle(other)
        await expect(page.get_by_text("Nothing waits to land.")).to_be_visible()
        await strike(page, "d")
        await expect(page.locator("figcaption")).to_have_text(["$0.00 spent", "2 reviews asked for", "1 landed"])
        assert (project / "a.txt").read_text() == "by 2\n" and (await app.show(1)).phase == "ended/cancelled"
        await page.goto("/tickets/2")
        await press(page, "Undo")
        await press(page, "Yes, undo")
        await expect(page.locator(".relatives")).to_contain_text("It undoes")
        await settle(other)
    assert (project / "a.txt").read_text() == "a\n"


async def test_a_running_command_is_offered_no_message_and_its_result_is_not_raw(project, app, visit):
    goes_on = project / "goes-on"
    os.mkfifo(goes_on)
    project.write("bide.toml", f'[executors.command]\nkind = "shell"\ncommand = ["cat", "{goes_on}"]')
    await app.submit("Run", executor="command")
    page = await visit("/tickets/1")
    async with running(app):
        await expect(page.get_by_text("This executor cannot read a message.")).to_be_visible()
        await expect(page.locator("#composer button:visible")).to_have_text(["Only add to history"])
        await expect(page.get_by_label("Attach files")).to_be_hidden()
        await asyncio.to_thread(goes_on.write_text, "")
        await expect(page.locator("#standing")).to_contain_text("It is done.")
    await expect(page.locator("#effect-retry")).to_contain_text("Your text is only kept in history.")
    await expect(page.locator("#reading")).not_to_contain_text("exit_code")


async def test_a_long_question_is_read_as_markdown_and_answered_with_a_file(app, visit, tmp_path):
    await waiting(app, {"ask": "Which one?\n\n- **Redis**\n- Postgres"})
    (sketch := tmp_path / "sketch.txt").write_text("A sketch")
    page = await visit("/attentions/1.1")
    await expect(page.locator("#offered li strong")).to_have_text("Redis")
    await box(page, "Answer").fill("As drawn")
    await page.get_by_label("Attach files").set_input_files(sketch)
    await press(page, "Answer")
    await expect(page.get_by_role("status")).to_have_text("1.1 was answered by reviewer.")
    assert (await app.show(1)).attachments == ["sketch.txt"]


async def test_a_preview_is_started_opened_and_stopped_from_the_card_and_keeps_the_note(project, app, visit):
    await under_review(project, app)
    server = json.dumps([sys.executable, "-m", "http.server", "$PORT", "--bind", "127.0.0.1"])
    project.write("bide.toml", f"{(project / 'bide.toml').read_text()}\npreview = {server}")
    await settle(app)
    page = await visit("/attentions/1.1", viewport=DESK)
    await box(page, "Note").fill("Half a thought")
    await press(page, "Preview")
    try:
        async with page.context.expect_page() as opened:
            await page.get_by_role("link", name="Open the preview").click()
        await expect((await opened.value).get_by_role("link", name="a.txt")).to_be_visible()
    finally:
        await press(page, "Stop it")
    await expect(page.get_by_role("button", name="Preview")).to_be_visible()
    await expect(box(page, "Note")).to_have_value("Half a thought")
