"""Driving a page in a real browser."""

DESK = {"width": 1440, "height": 900}


async def press(page, button):
    """Press a button that sends a form, and wait for the page that follows."""
    found = page.get_by_role("button", name=button, exact=True)
    if await page.locator(".more:not([open])").get_by_text(button, exact=True).count():
        await page.locator(".more summary").click()
    async with page.expect_navigation():
        await found.click()


async def once_it_takes_a_decision(page):
    await page.evaluate("Promise.all(document.getAnimations().map(it => it.finished))")


async def strike(page, key):
    """Press a key that leads to another page."""
    await once_it_takes_a_decision(page)
    async with page.expect_navigation():
        await page.keyboard.press(key)


def box(page, label):
    return page.get_by_role("textbox", name=label, exact=True)
