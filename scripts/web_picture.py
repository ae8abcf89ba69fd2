"""Draws docs/web.png, a review in the web app, from a real project in real Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

import anyio
from playwright.async_api import async_playwright

from bide import Orchestrator
from orchestrator.service.actors import person
from orchestrator.ui.web.server import serving

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.embedded import running, service_of  # noqa: E402
from support.project import Project  # noqa: E402
from support.showcase import fill  # noqa: E402
from support.waits import AsTold  # noqa: E402


async def draw(folder: Path) -> None:
    async with Orchestrator.open(folder, executors={"agent": AsTold(kind="told")}) as app:
        await fill(Project(folder, folder), app)
        await app.stop(8)  # Its title is only there to test escaping.
        _, token = await service_of(app).tokens.add(person(), "you", False)
        async with running(app), serving(service_of(app), "127.0.0.1", 0) as url, async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page(extra_http_headers={"Authorization": f"Bearer {token}"})
            await page.set_viewport_size({"width": 1440, "height": 820})
            await page.goto(f"{url}/attentions/1.2?whole")
            await page.get_by_role("link", name="Show 2 more lines").click()
            await page.locator(".line.added .numbers").first.click()
            await page.keyboard.type("Should this be a setting?")
            await page.screenshot(path=ROOT / "docs/web.png")


with tempfile.TemporaryDirectory() as scratch:
    anyio.run(draw, Path(scratch).resolve())
