"""A `[sources.NAME]` table of the kind `feishu`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.chat.settings import Chat
from orchestrator.sources.source import Connection, SecretVariable, needs_the_extra


class Feishu(Chat):
    app_id: str
    token_env: SecretVariable = "BIDE_SOURCE_FEISHU"
    """The variable with the app's secret."""
    url: str = "https://open.feishu.cn"

    @asynccontextmanager
    async def connect(self, service: Service, records: Records) -> AsyncIterator[Connection]:
        with needs_the_extra("feishu"):
            import aiohttp

            from orchestrator.sources.feishu.connection import FeishuConnection

        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30), trust_env=True) as session:
            yield FeishuConnection(service, records, self, session)
