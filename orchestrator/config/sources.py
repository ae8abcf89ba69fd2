"""What the configuration knows of a `[sources.NAME]` table. Each kind adds its own keys, in `orchestrator/sources`."""

from typing import Annotated

from schemas.values import AnyCase, ConfigModel

ENTRY_POINTS = "bide.sources"


class SourceSettings(ConfigModel):
    kind: Annotated[str, AnyCase]

    def remote_for(self, repo: str | None) -> str | None:
        """If this source opens that repository's pull requests, return the git remote that they are pushed to."""
        return None
