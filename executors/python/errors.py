"""The exceptions that a flow raises and catches."""

from datetime import datetime


class Refused(Exception):
    """A person or a rule refused the action or the question. The message says why."""


class Transient(Exception):
    """A flow raises this to ask for a retry. With `retry_at`, the executor's quota counts as spent until then."""

    retry_at: datetime | None = None

    def __init__(self, *args: object, retry_at: datetime | None = None) -> None:
        super().__init__(*args)
        self.retry_at = retry_at
