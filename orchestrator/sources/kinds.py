"""The built-in kinds of source. Each imports its libraries only as it connects, since they are optional and slow."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.chat.settings import Feishu, Slack
from orchestrator.sources.github.settings import GitHub
from orchestrator.sources.source import Connection, needs_the_extra


class GitHubSource(GitHub):
    @asynccontextmanager
    async def connect(self, service: Service, records: Records) -> AsyncIterator[Connection]:
        with needs_the_extra("github"):
            from orchestrator.sources.github.client import open_client
            from orchestrator.sources.github.connection import GitHubConnection

        async with open_client(self) as client:
            yield GitHubConnection(service, records, self, client)


class SlackSource(Slack):
    @asynccontextmanager
    async def connect(self, service: Service, records: Records) -> AsyncIterator[Connection]:
        with needs_the_extra("slack"):
            from orchestrator.sources.slack.connection import SlackConnection

        yield SlackConnection(service, records, self)


class FeishuSource(Feishu):
    @asynccontextmanager
    async def connect(self, service: Service, records: Records) -> AsyncIterator[Connection]:
        with needs_the_extra("feishu"):
            import aiohttp

            from orchestrator.sources.feishu.connection import FeishuConnection

        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session:
            yield FeishuConnection(service, records, self, session)
