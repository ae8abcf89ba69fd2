"""Checks the targets for the doctor, without sending anything."""

from collections.abc import Iterator

from executors.protocol import LaunchError, Locate
from orchestrator.config.settings import Settings
from orchestrator.service.findings import Finding
from orchestrator.sources.notifications.sending import Undelivered, apprise_for


def check_targets(settings: Settings, locate: Locate) -> Iterator[Finding]:
    for name, target in settings.notify.items():
        try:
            if target.command:
                locate(target.command)
            else:
                apprise_for(target)
            yield Finding(f"notify {name}", "ok", "It is well formed. Nothing was sent.")
        except (LaunchError, Undelivered) as error:
            yield Finding(f"notify {name}", "problem", str(error))
