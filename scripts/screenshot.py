"""Draws docs/cockpit.svg: the real cockpit, on tickets that a scripted executor has run."""

import re
import tempfile
from pathlib import Path

import anyio

from bide import Action, Ask, Blocked, Executor, Orchestrator, Ready, Report, Turn
from orchestrator.service.service import Service
from orchestrator.ui.cockpit.app import Cockpit
from schemas.actions import unified_diff

PICTURE = Path(__file__).parents[1] / "docs" / "cockpit.svg"
_DIFF = unified_diff(
    "deploy/api.toml",
    "[pool]\nsize = 4\ntimeout = 30\n\n[retry]\nattempts = 1\n",
    "[pool]\nsize = 16\ntimeout = 30\n\n[retry]\nattempts = 3\n",
)
_INSTALL = Action(tool="shell", args={"command": "npm install"})
_STEPS: dict[str, Action | Report] = {
    "Stop the checkout timeouts": Action(tool="configure", args={"service": "api"}, diff=_DIFF),
    "Upgrade the router": _INSTALL,
    "Add a dark theme": _INSTALL,
    "Fix the date picker": _INSTALL,
    "Split the name column": Ask(prompt="Migrate online, or in a maintenance window?"),
    "Fix the flaky login test": Ready(summary="The test now waits for the session cookie."),
    "Import last year's orders": Blocked(reason="The export of March is missing."),
}


class Scripted(Executor):
    async def run(self, turn: Turn) -> Report | None:
        if not isinstance(step := _STEPS[turn.ticket.title], Action):
            return step
        await turn.gate(step)
        return None


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with Orchestrator.open(folder, executors={"agent": Scripted(kind="scripted")}) as app:
            for title in _STEPS:
                await app.submit(title, by="you")
                await app.run(until_idle=True)
            for title in ("Load-test the checkout", "Announce the fix"):
                await app.submit(title, after=1, by="you")
            await app.run(until_idle=True)
        async with Service.open(folder) as service, Cockpit(service).run_test(size=(100, 26)) as pilot:
            await pilot.pause(1)
            picture = pilot.app.export_screenshot(simplify=True)
    PICTURE.write_text(re.sub(r"(?s)@font-face \{.*?\}", "", picture), encoding="utf-8")


if __name__ == "__main__":
    anyio.run(main)
