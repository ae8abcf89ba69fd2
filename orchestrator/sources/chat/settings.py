"""The keys of a `[sources.NAME]` table for Slack or Feishu."""

from typing import Annotated

from pydantic import Field

from orchestrator.sources.source import SecretVariable, Source
from schemas.tickets import Name


class Chat(Source):
    channel: Name
    people: Annotated[dict[str, Name], Field(min_length=1)]
    """The name in history of each person who is obeyed, by their id there."""
    label: Name | None = None
    """If set, only tickets with this label are posted, and those submitted here get it."""
    executor: str | None = None
    repo: str | None = None


class Slack(Chat):
    token_env: SecretVariable = "BIDE_SOURCE_SLACK"
    app_token_env: SecretVariable = "BIDE_SOURCE_SLACK_APP"
    url: str = "https://slack.com/api/"


class Feishu(Chat):
    app_id: str
    token_env: SecretVariable = "BIDE_SOURCE_FEISHU"
    """The variable with the app's secret."""
    url: str = "https://open.feishu.cn"
