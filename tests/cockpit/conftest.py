import time
from contextlib import asynccontextmanager

import pytest

from bide import Orchestrator
from orchestrator.ui.cockpit.app import TO_SEE_A_CARD, Cockpit
from support.embedded import eventually, service_of
from support.waits import AsTold


class Person:
    def __init__(self, pilot):
        self.pilot, self.keys = pilot, 0

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.pilot.app.screen._compositor.render_strips())

    async def sees(self, text):
        try:
            await eventually(lambda: text in self.screen, patience=20)
        except TimeoutError:
            pytest.fail(f"{text!r} is not in:\n{self.screen}")

    def _has_had_time_to_read(self):
        cockpit = self.pilot.app
        return not cockpit._lock.locked() and time.monotonic() > cockpit.detail.shown_at + TO_SEE_A_CARD

    async def presses(self, *keys, at=None):
        """Having had time to read the card, whose title starts with `at`."""
        if at:
            await self.sees(f"─ {at}")
            await eventually(self._has_had_time_to_read)
        self.keys += len(keys)
        await self.pilot.press(*keys)


@pytest.fixture
async def app(project):
    async with Orchestrator.open(project.folder, executors={"agent": AsTold(kind="told")}) as opened:
        yield opened


@pytest.fixture
def cockpit(app):
    @asynccontextmanager
    async def open_it():
        async with Cockpit(service_of(app)).run_test(size=(80, 24), notifications=True) as pilot:
            yield Person(pilot)

    return open_it
