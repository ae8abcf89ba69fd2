"""Measures how long a review of 40 files takes to show in Chromium: on a reload, and on the step to the next review.

Fifty tickets wait, each with a change of its own to 40 modules of Python's standard library. The server is
`bide serve`, in a process of its own. A page counts as shown once the frame after its scripts has been drawn.
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from playwright.async_api import Page, async_playwright

from benchmarks.pages import served
from bide import Executor, Ready, Turn
from orchestrator.service.service import Service
from orchestrator.service.tickets import Submission
from schemas.actors import Actor

TICKETS, FILES, CHANGES_IN_A_FILE, TIMES = 50, 40, 5, 10
ME = Actor("person", "benchmark")
DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
TAKES_A_DECISION = "Promise.all(document.getAnimations().map(it => it.finished))"


class Editor(Executor):
    async def run(self, turn: Turn) -> Ready:
        for file in turn.workspace.glob("*.py"):
            lines = file.read_text(encoding="utf-8").split("\n")
            for at in range(turn.ticket.id, len(lines), len(lines) // CHANGES_IN_A_FILE)[:CHANGES_IN_A_FILE]:
                lines[at] += f"  # changed by {turn.ticket.id}"
            file.write_text("\n".join(lines), encoding="utf-8")
        return Ready(summary="Changed.")


def make_a_repository(folder: Path) -> None:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    for module in [it for it in modules if it.stat().st_size > 15_000][:FILES]:
        shutil.copy(module, folder)
    (folder / "bide.toml").touch()
    who = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    for arguments in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


async def time_it(page: Page, name: str, act: Callable[[], Awaitable[object]]) -> None:
    times = []
    for _ in range(TIMES):
        await page.evaluate(TAKES_A_DECISION)
        await asyncio.sleep(1)
        began = time.perf_counter()
        async with page.expect_navigation(wait_until="domcontentloaded"):
            await act()
        await page.evaluate(DRAWN)
        times.append(time.perf_counter() - began)
        assert await page.locator(".file").count() == FILES
    print(f"{name} takes {statistics.median(times):.2f} s, and at most {max(times):.2f}.")


async def measure(folder: Path) -> None:
    make_a_repository(folder)
    async with Service.open(folder, {"editor": Editor(kind="editor", workspace="worktree")}) as service:
        await service.tickets.submit_many([Submission({"title": f"Ticket {n}"}) for n in range(TICKETS)], ME)
        await service.admin.run(ME, [], slots=4, until_idle=True)
        _, token = await service.tokens.add(ME, "benchmark", False)
    async with served(folder) as url, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        await page.set_extra_http_headers({"Authorization": f"Bearer {token}"})
        await page.goto(f"{url}/attentions/1.1")
        await time_it(page, "A reload", lambda: page.evaluate("setTimeout(() => location.reload())"))
        await time_it(page, "Going to the next review", lambda: page.keyboard.press("J"))
        await time_it(page, "Approving, and showing the next review", lambda: page.keyboard.press("a"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
        (project := Path(scratch, "project")).mkdir()
        anyio.run(measure, project.resolve())
