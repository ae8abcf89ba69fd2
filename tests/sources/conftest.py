from contextlib import closing

import pytest

from orchestrator.store.sources import Records
from support.github import Hub, check_against_openapi
from support.services import Emulate

NO_REVIEWS = '[defaults.ready]\nstrength = "none"'


@pytest.fixture(autouse=True)
def _no_pauses_between_posts(monkeypatch):
    monkeypatch.setattr("orchestrator.sources.github.client.SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr("orchestrator.sources.slack.connection.SECONDS_BETWEEN_POSTS", 0)
    monkeypatch.setattr("orchestrator.sources.feishu.connection.SECONDS_BETWEEN_POSTS", 0)


@pytest.fixture(scope="session")
def emulated_github():
    with closing(Emulate("github")) as server:
        yield server


@pytest.fixture
async def hub(emulated_github, project, monkeypatch):
    """A private repository that is the project's source. Every request that bide makes of it is checked."""
    async with Hub(emulated_github.url).running() as hub:
        await hub.create(auto_init=True)
        monkeypatch.setenv("BIDE_SOURCE_HUB", "robot")
        project.write("bide.toml", hub.table())
        project.write("policy.toml", NO_REVIEWS)
        yield hub
    for sent in {(sent.method, sent.url, sent.body): sent for sent in hub.sent}.values():
        if sent.url.path != "/graphql":
            check_against_openapi(sent)


@pytest.fixture
def crashes(monkeypatch):
    """Makes a source fail just before each thing that it stores, the first time that it tries to."""
    put, tried = Records.put, set()

    async def put_the_second_time(self, key, value):
        attempt = (key, repr({name: it for name, it in value.items() if name not in ("begun", "looked_at", "seen_at")}))
        # The scheduler keeps a record of its schedules in the same way, and it is no source.
        if attempt not in tried and key not in ("problem", "since") and self._source != "bide schedules":
            tried.add(attempt)
            raise RuntimeError("a crash")
        await put(self, key, value)

    monkeypatch.setattr(Records, "put", put_the_second_time)
    return tried
