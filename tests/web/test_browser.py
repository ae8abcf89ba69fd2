"""The web inbox in real Chromium, at a phone's size."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from support.agents import require
from support.embedded import settle
from support.waits import form_of, under_review, waiting

HOSTILE = "<img src=x onerror=alert(1)>\u202e" + "w" * 200
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
async def page(site):
    require(program := shutil.which("chromium"), "Chromium", "apt-get install chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        page = await browser.new_page(viewport={"width": 375, "height": 740}, base_url=site.url)
        violations = []
        page.on("console", lambda said: "Content Security" in said.text and violations.append(said.text))
        yield page
        await browser.close()
    assert violations == []


async def press(page, button):
    await page.get_by_role("button", name=button, exact=True).click()


async def look(page, name):
    """BIDE_TEST_PICTURES names a folder to keep screenshots in."""
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375
    assert await page.locator("img, script").count() == 0
    if folder := os.environ.get("BIDE_TEST_PICTURES"):
        await page.screenshot(path=f"{folder}/{name}.png")


async def test_a_colleague_follows_a_link_and_clears_the_inbox(app, site, page):
    form = form_of(
        size={"enum": ["小", "大"]},
        count={"type": "integer", "maximum": 5},
        tags={"type": "array", "items": {"enum": ["a", "b"]}},
        key={"type": "string", "format": "password"},
    )
    edit = {"run": "make\nall", "diff": "--- a\n+++ b\n@@ -1 +1 @@\n-old\n+<b>new</b>\n"}
    await waiting(
        app, edit, {"ask": "Which build?", "form": form}, {}, {"blocked": "No network"}, title="Ship the build"
    )
    await waiting(app, {"run": HOSTILE}, title=HOSTILE)

    await page.goto("/attentions/1.1")
    await page.get_by_label("Token").fill(site.tokens["ci"])
    await press(page, "Sign in")
    await expect(page.get_by_role("alert")).to_contain_text("not a person's token")
    await page.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(page, "Sign in")
    await expect(page.locator(".added")).to_have_text("+<b>new</b>")
    await look(page, "approval")
    await page.get_by_text("Edit it first").click()
    await page.get_by_label("command").fill("make\nsome")
    await press(page, "Approve as edited")
    await expect(page.get_by_role("status")).to_have_text("1.1 was approved by reviewer.")
    await look(page, "inbox")

    await page.get_by_text("Which build?").click()
    await page.get_by_label("大").check()
    await page.get_by_label("b", exact=True).check()
    for count in ("9", "3"):
        await page.get_by_label("count").fill(count)
        await page.get_by_label("key").fill("hunter2")
        await look(page, "question")
        await press(page, "Answer")
    assert (await app.show(2)).state == {"size": "大", "count": 3, "tags": ["b"]}

    await page.goto("/attentions/3.1")
    await page.get_by_label("Note").fill("Shorter, please")
    await page.get_by_label("Note").press("Enter")
    await press(page, "Ask for changes")
    await page.goto("/tickets/4")
    await page.get_by_label("Message").fill("It is back")
    await press(page, "Send")
    await expect(page.locator(".event").last).to_contain_text("released")
    await look(page, "ticket")
    assert (await settle(app)).result == {"command": "make\nsome"}
    assert (await app.show(3)).result[0]["note"] == "Shorter, please"

    await page.goto("/attentions/5.1")
    await expect(page.locator("dd.code")).to_contain_text("onerror=alert(1)>\\u202e")
    await look(page, "hostile")
    await app.reject("5.1", by="another")
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("already rejected by another")
    await press(page, "Sign out")
    assert (await page.goto("/")).status == 401


async def test_a_button_allows_similar_commands_and_says_which(app, site, page):
    await waiting(app, {"run": "python x.py"}, {"run": "ruff check src"})
    await page.goto("/attentions/1.1")
    await page.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(page, "Sign in")
    await expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
    await expect(page.get_by_role("button", name="Approve similar")).to_have_count(0)
    await page.goto("/attentions/2.1")
    await expect(page.get_by_text("for the rest of this ticket")).to_contain_text("ruff check")
    await look(page, "similar")
    await press(page, "Approve similar")
    await expect(page.get_by_role("status")).to_contain_text("2.1 was approved")
    assert any("rest of the ticket" in event.text for event in await app.log(2))


async def test_a_post_needs_its_sessions_field_and_our_origin(app, site):
    await waiting(app, {"run": "make"})
    async with site.client(None) as browser:
        signed_in = await browser.post("/login", data={"token": site.tokens["reviewer"], "next": "//elsewhere"})
        assert signed_in.headers["location"] == "/" and "HttpOnly" in signed_in.headers["set-cookie"]
        csrf = (await browser.get("/")).text.partition('name="csrf" value="')[2][:64]
        good = {"do": "approve", "csrf": csrf}
        attempts = [
            await browser.post("/attentions/1.1", data={"do": "approve"}),
            await browser.post("/attentions/1.1", data=good, headers={"Origin": "http://127.0.0.1:1"}),
            await browser.post("/api/attentions/1.1/approve"),
            await browser.post("/tickets/1", data={"csrf": csrf, "message": "written before 1.1 opened"}),
            await browser.post("/attentions/1.1", data=good),
        ]
    assert [attempt.status_code for attempt in attempts] == [403, 403, 401, 409, 303]


async def test_a_stale_page_neither_runs_a_finished_ticket_again_nor_loses_a_message(app, site, page):
    await waiting(app, {}, {})
    await app.submit("Waits for the second", after=2)
    await page.goto("/")
    await page.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(page, "Sign in")
    await expect(page.locator("a.card").first).to_contain_text("2.1")
    await page.goto("/tickets/1")
    await expect(page.get_by_text("only if you ask for changes")).to_be_visible()
    await app.approve("1.1", by="another")
    await page.get_by_label("Message").fill("Half a thought")
    await page.get_by_text("Pause, stop or retry").click()
    await press(page, "Retry")
    await expect(page.get_by_role("alert")).to_contain_text("has ended (succeeded)")
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await look(page, "stale")
    assert (await app.show(1)).phase == "ended/succeeded"


async def test_an_edit_made_by_hand_after_the_page_was_drawn_is_shown_before_approval(project, app, site, page):
    file = await under_review(project, app)
    await page.goto("/attentions/1.1")
    await page.get_by_label("Token").fill(site.tokens["reviewer"])
    await press(page, "Sign in")
    await expect(page.get_by_text("+new")).to_be_visible()
    file.write_text("by hand\n")
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("edited by hand")
    await expect(page.get_by_text("+by hand")).to_be_visible()
    await look(page, "by-hand")
    await press(page, "Check again")
    await page.wait_for_url("**/?done=1.1")
    await app.approve((await settle(app)).attentions[0].id)
    await settle(app)
    assert (project / "a.txt").read_text() == "by hand\n"
