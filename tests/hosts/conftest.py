from contextlib import AsyncExitStack

import pytest

from bide import Orchestrator
from support.project import Project


@pytest.fixture
def host(postgres, tmp_path, monkeypatch):
    """A checkout of its own, on the test's one database."""
    monkeypatch.setenv("BIDE_DATABASE", postgres.new_database())

    def make(name, lease="2s"):
        made = Project(tmp_path.resolve() / name, tmp_path)
        made.write("bide.toml", f'lease = "{lease}"')
        return made

    return make


@pytest.fixture
async def open_on():
    async with AsyncExitStack() as stack:
        yield lambda host, **executors: stack.enter_async_context(Orchestrator.open(host.folder, executors=executors))
