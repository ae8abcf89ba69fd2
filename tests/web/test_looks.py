"""Every page, on a phone and on a desk, in light and dark. BIDE_TEST_PICTURES names a folder to keep pictures in."""

import os

from axe_playwright_python.async_playwright import Axe

from support.pages import press
from support.showcase import fill

PICTURES = os.environ.get("BIDE_TEST_PICTURES")
PAGES = {
    "inbox": "/",
    "board": "/board",
    "tickets": "/tickets?search=the",
    "review": "/attentions/1.2",
    "diff": "/tickets/1/diff",
    "approval": "/attentions/2.1?with=3.1",
    "question": "/tickets/4",
    "blocked": "/tickets/5",
    "ended": "/tickets/6",
    "hostile": "/tickets/8",
    "history": "/tickets/1/history",
    "transcript": "/tickets/5/transcript",
    "submit": "/tickets/new",
    "edit": "/tickets/1/edit",
    "plan": "/tickets/10",
    "attempts": "/tickets/11/compare",
    "queue": "/queue",
    "digest": "/digest",
    "missing": "/tickets/99",
}


async def test_every_page_fits_runs_nothing_of_a_tickets_and_passes_an_accessibility_check(project, app, visit):
    await fill(project, app)
    page, problems = await visit("/"), []

    async def look(name):
        for width, scheme in ((390, "light"), (390, "dark"), (1440, "light"), (1440, "dark")):
            await page.set_viewport_size({"width": width, "height": 900})
            await page.emulate_media(color_scheme=scheme)
            if await page.evaluate("document.documentElement.scrollWidth") > width:
                problems.append(f"{name} is wider than {width}")
            if (width, scheme) in ((390, "dark"), (1440, "light")) or PICTURES:
                for found in (await Axe().run(page)).response["violations"]:
                    problems.append(f"{name}, {scheme}: {found['help']}: {found['nodes'][0]['html'][:200]}")
            if PICTURES:
                await page.screenshot(path=f"{PICTURES}/{name}-{width}-{scheme}.png", full_page=True)
        assert await page.locator("body img, body script, a[href^=javascript]").count() == 0

    for name, path in PAGES.items():
        await page.goto(path)
        await look(name)
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Page.setFontSizes", {"fontSizes": {"standard": 32}})
    for name, path in PAGES.items():
        await page.goto(path)
        for width in (390, 1440):
            await page.set_viewport_size({"width": width, "height": 900})
            if await page.evaluate("document.documentElement.scrollWidth") > width:
                problems.append(f"{name} is wider than {width} with large text")
    await devtools.send("Page.setFontSizes", {"fontSizes": {"standard": 16}})
    await page.goto("/tickets/5")
    await press(page, "Stop")
    await look("asking")
    await press(page, "Sign out")
    await look("sign-in")
    assert problems == []
