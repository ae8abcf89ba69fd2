import asyncio
import json
import shutil

import httpx2
import pytest
from playwright.async_api import async_playwright, expect

from bide import Orchestrator
from orchestrator.service.actors import person
from orchestrator.ui.web.server import serving
from support.agents import require
from support.embedded import service_of
from support.pages import press
from support.waits import AsTold


@pytest.fixture
async def app(project, clock):
    async with Orchestrator.open(project.folder, executors={"agent": AsTold(kind="told")}, clock=clock) as opened:
        yield opened


class Site:
    def __init__(self, url, tokens):
        self.url, self.tokens = url, tokens

    def client(self, who="reviewer"):
        headers = {"Authorization": f"Bearer {self.tokens[who]}"} if who else {}
        return httpx2.AsyncClient(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    async def __call__(self, path, body=None, who="reviewer", **options):
        async with self.client(who) as client:
            if body is None:
                return await client.get(path, **options)
            return await client.post(path, content=body if isinstance(body, bytes) else json.dumps(body), **options)


@pytest.fixture
async def site(app):
    tokens = {name: (await service_of(app).tokens.add(person(), name, name == "ci"))[1] for name in ("reviewer", "ci")}
    ready, done = asyncio.Future(), asyncio.Event()

    async def serve():
        async with serving(service_of(app), "127.0.0.1", 0) as url:
            ready.set_result(url)
            await done.wait()

    task = asyncio.create_task(serve())
    yield Site(await ready, tokens)
    done.set()
    await task


_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
async def browser():
    require(program := shutil.which("chromium"), "Chromium", "apt-get install chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield launched
        await launched.close()


@pytest.fixture
async def visit(site, browser):
    """Opens a page in a new browser window, at a phone's size, by way of the sign-in page."""
    faults = []

    async def visit(path, who="reviewer", **options):
        defaults = {"viewport": {"width": 390, "height": 800}, "base_url": site.url}
        page = await (await browser.new_context(**defaults | options)).new_page()
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        await page.goto(path)
        await page.get_by_label("Token").fill(site.tokens[who])
        await press(page, "Sign in")
        return page

    expect.set_options(timeout=20_000)
    yield visit
    assert faults == []
