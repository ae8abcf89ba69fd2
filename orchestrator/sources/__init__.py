"""Connections to the outside, which run beside a scheduler and work through the service.

`notifications/` only tells. The others are two-way: `source.py` says what a kind of source must do, `running.py` keeps
each one connected in one scheduler, and `posting.py` sees that each Attention is posted once. `chat/` has what Slack
and Feishu share.
"""

from collections.abc import Callable
from functools import partial

from orchestrator.service.service import Service
from orchestrator.sources.notifications.notifier import Notifier
from orchestrator.sources.running import RunningSources


def sources_for(service: Service) -> list[Callable[[str], Notifier | RunningSources]]:
    """Return what `Admin.run` needs in order to start each source, given the id of its scheduler."""
    return [partial(Notifier, service), partial(RunningSources, service)]
