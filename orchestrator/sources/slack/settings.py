"""A `[sources.NAME]` table of the kind `slack`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.chat.settings import Chat
from orchestrator.sources.source import Connection, SecretVariable, needs_the_extra


class Slack(Chat):
    token_env: SecretVariable = "BIDE_SOURCE_SLACK"
    app_token_env: SecretVariable = "BIDE_SOURCE_SLACK_APP"
    url: str = "https://slack.com/api/"

    @asynccontextmanager
    async def connect(self, service: Service, records: Records) -> AsyncIterator[Connection]:
        with needs_the_extra("slack"):
            from orchestrator.sources.slack.connection import SlackConnection

        yield SlackConnection(service, records, self)
