"""What was typed comes back whole and marked, until it is known to have been sent."""

import asyncio

import pytest
from playwright.async_api import expect

from support.embedded import settle
from support.pages import DESK, box, press
from support.waits import form_of, under_review, waiting

FORM = form_of(
    size={"enum": ["small", "large"], "default": "small"},
    tags={"type": "array", "items": {"enum": ["x", "y"]}, "default": ["x"]},
    day={"type": "string", "format": "date"},
    link={"type": "string", "format": "uri"},
    moment={"type": "string", "format": "date-time", "default": "2030-01-31T09:00:00Z"},
)


async def in_a_new_tab(page):
    address, other = page.url, await page.context.new_page()
    await page.close()
    await other.goto(address)
    return other


async def test_every_kind_of_field_comes_back_in_a_new_tab_and_can_be_discarded(app, visit):
    await waiting(app, {"ask": "Which?", "form": FORM})
    page = await visit("/attentions/1.1", timezone_id="Asia/Tokyo")
    await page.get_by_label("large").check()
    await page.reload()
    async with page.expect_navigation():
        await page.get_by_role("button", name="Discard it").click()
    await expect(page.get_by_label("small")).to_be_checked()

    await page.get_by_label("large").check()
    await page.get_by_label("x", exact=True).uncheck()
    await page.get_by_label("y", exact=True).check()
    for label, text in {"day": "2030-02-01", "link": "https://example.com/a", "moment": "2030-03-01T10:00"}.items():
        await page.locator("#fields").get_by_label(label).fill(text)
    page = await in_a_new_tab(page)
    await expect(page.locator(".draft")).to_contain_text("Your unsent draft is back: size, tags, day, link, moment.")
    await press(page, "Answer")
    assert (await settle(app)).result[0]["values"] == {
        "size": "large",
        "tags": ["y"],
        "day": "2030-02-01",
        "link": "https://example.com/a",
        "moment": "2030-03-01T10:00:00+09:00",
    }
    assert await page.evaluate("localStorage.length") == 0


async def test_a_half_typed_edit_is_marked_and_overwrites_no_edit_unseen(app, visit):
    await app.submit("Title", body="Body")
    page = await visit("/tickets/1/edit")
    await page.get_by_label("Body").fill("Half")
    await page.reload()
    await expect(page.locator(".draft")).to_contain_text("Your unsent draft is back: Body.")
    async with page.expect_navigation():
        await page.get_by_role("button", name="Discard it").click()
    await page.get_by_label("Priority").fill("3")
    await press(page, "Save")
    await expect(page.get_by_role("status")).to_have_text("You changed its priority.")

    await page.goto("/tickets/1/edit")
    await page.get_by_label("Body").fill("My body")
    await app.edit(1, body="Their body", by="another")
    await page.reload()
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Their body")


@pytest.mark.parametrize(
    ("path", "label", "button"), [("/tickets/1", "Message", "Send"), ("/tickets/new", "Title", "Submit")]
)
@pytest.mark.parametrize("is_stored", [True, False])
async def test_after_the_server_has_died_a_page_knows_whether_it_was_sent(app, visit, path, label, button, is_stored):
    await app.submit("A ticket")
    page = await visit(path)

    async def dies(route):
        if is_stored:
            await route.fetch(max_redirects=0)
        await route.abort("connectionreset")

    await box(page, label).fill("Only once")
    await page.route(
        lambda url: path in url, lambda route: dies(route) if route.request.method == "POST" else route.fallback()
    )
    async with page.expect_event("framenavigated"):
        await page.get_by_role("button", name=button, exact=True).click()
    await page.unroute_all(behavior="ignoreErrors")
    await page.go_back()
    await expect(page.locator(".draft")).to_contain_text("was sent" if is_stored else "unsent draft")
    await expect(box(page, label)).to_have_value("" if is_stored else "Only once")
    if not is_stored:
        await press(page, button)
    events = [event for ticket in await app.ls() for event in await app.log(ticket.id)]
    assert [event.text for event in events].count("Only once") == 1


async def test_comments_outlast_a_question_and_go_with_the_note_and_the_files(project, app, visit, tmp_path):
    await under_review(project, app)
    page = await visit("/attentions/1.1", viewport=DESK)

    async def comment(line, text):
        await page.locator(f".line.{line} .numbers").click()
        await page.keyboard.type(text)

    await comment("added", "First")
    await press(page, "Approve")
    await press(page, "No")
    await comment("removed", "Never mind")
    await expect(page.locator(".pending")).to_have_text("2 comments are waiting to be sent.")
    await page.locator(".line.removed + .pending-comment").get_by_role("button", name="Cancel").click()
    await expect(page.locator(".pending")).to_have_text("1 comment is waiting to be sent.")
    await comment("removed", "Second")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator(".line.removed")).to_be_focused()
    await page.reload()
    page = await in_a_new_tab(page)
    await expect(page.locator(".pending")).to_have_text("2 comments are waiting to be sent.")
    (picture := tmp_path / "wrong.png").write_bytes(b"\x89PNG")
    await box(page, "Note").fill("See the picture")
    await page.get_by_label("Attach files").set_input_files(picture)
    await press(page, "Ask for changes")
    (rejected,) = [event for event in await app.log(1) if event.type == "rejected"]
    assert rejected.text == "See the picture\n\na.txt, removed line 1: Second\n> a\n\na.txt:1: First\n> new"
    assert rejected.data["attachments"] == ["wrong.png"]


async def test_what_was_typed_for_a_card_that_closes_is_given_back(app, visit):
    await waiting(app, {"ask": "Why?", "form": form_of(why={"type": "string"})})
    page = await visit("/attentions/1.1")
    await page.get_by_label("why").fill("Because")
    await box(page, "Message").fill("And more")
    await app.answer("1.1", "first", by="another")
    for _ in range(2):
        await expect(page.get_by_label("You wrote this on 1.1")).to_have_value("Because")
        await expect(box(page, "Message")).to_have_value("And more")
        await page.reload()


async def test_two_tabs_have_one_draft_so_neither_drops_it_nor_sends_it_again(project, app, visit):
    await under_review(project, app)
    page = await visit("/attentions/1.1", viewport=DESK)
    other = await page.context.new_page()
    await other.goto("/attentions/1.1")
    await box(other, "Note").fill("From the other tab")
    for line in ("added", "removed"):
        await other.locator(f".line.{line} .numbers").click()
        await other.keyboard.type(f"On the {line} line")
    await expect(page.locator(".pending")).to_have_text("2 comments are waiting to be sent.")
    await other.get_by_role("button", name="Cancel").first.click()
    await other.close()
    await expect(page.locator("[name=comment]")).to_have_value("On the added line")
    await expect(page.locator(".draft")).to_have_count(1)
    await press(page, "Approve")
    await expect(page.get_by_role("alertdialog")).to_contain_text("would not send your comments")
    await expect(box(page, "Note")).to_have_value("From the other tab")

    await page.goto("/tickets/new")
    await page.get_by_label("Title").fill("Only once")
    await page.get_by_label("Plan first").check()
    await page.locator("[name=Executor]").select_option("agent")
    other = await page.context.new_page()
    await other.goto("/tickets/new")
    await press(other, "Submit")
    await expect(page.get_by_label("Title")).to_have_value("")
    await expect(page.get_by_label("Do the work")).to_be_checked()


async def test_an_update_that_overtakes_a_reply_does_not_keep_its_sender_from_the_next_page(app, visit):
    await waiting(app, {"ask": "Why?", "form": form_of(why={"type": "string"})}, {"run": "make"})
    page = await visit("/attentions/1.1")
    asked_if_sent, drawn = [], asyncio.Event()
    page.on("request", lambda request: "/sent/" in request.url and asked_if_sent.append(request.url))
    page.on("console", lambda said: said.text == "closed" and drawn.set())
    await page.evaluate("document.addEventListener('bide:drawn', () => acting.dataset.card || console.log('closed'))")

    async def answers_late(route):
        response = await route.fetch(max_redirects=0)
        await drawn.wait()
        await route.fulfill(response=response)

    await page.route(
        "**/1.1", lambda route: answers_late(route) if route.request.method == "POST" else route.fallback()
    )
    await page.get_by_label("why").fill("Because")
    await press(page, "Answer")
    await expect(page.get_by_role("status")).to_have_text("1.1 was answered by reviewer.")
    assert "/attentions/2.1" in page.url and asked_if_sent == []
