"""Driving a page in a real browser."""


async def press(page, button):
    """Press a button that sends a form, and wait for the page that follows."""
    async with page.expect_navigation():
        await page.get_by_role("button", name=button, exact=True).click()
