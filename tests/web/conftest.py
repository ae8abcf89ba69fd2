import asyncio
import json

import httpx2
import pytest

from bide import Orchestrator
from orchestrator.service.actors import person
from orchestrator.ui.web.server import serving
from support.embedded import service_of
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
