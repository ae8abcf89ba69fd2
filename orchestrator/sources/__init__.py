"""Connections to the outside, which run beside a scheduler and work through the service."""

from collections.abc import Callable
from functools import partial

from orchestrator.service.service import Service
from orchestrator.sources.notifications.notifier import Notifier


def sources_for(service: Service) -> list[Callable[[str], Notifier]]:
    """Return what `Admin.run` needs in order to start each source, given the id of its scheduler."""
    return [partial(Notifier, service)]
