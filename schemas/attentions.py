"""The record of one wait for a person."""

import re
from datetime import datetime
from typing import Literal

from schemas.actions import Action, Similar
from schemas.actors import ActorKind
from schemas.errors import BideError
from schemas.plans import Plan
from schemas.signals import On, OnTimeout, Strength
from schemas.values import JsonObject, Value
from schemas.work import Evidence, Work

Kind = Literal["approval", "question", "plan", "review", "blocked", "failed", "delivery"]
Status = Literal["pending", "resolved", "expired", "withdrawn"]
Resolution = Literal["answered", "approved", "rejected", "released", "expired", "withdrawn"]
Reply = Literal[
    "answer", "decline", "approve", "reject", "similar", "edit", "always", "message", "resume", "retry", "stop"
]
"""A way to reply. `decline` is a rejection of a question, and `similar`, `edit` and `always` are approvals."""
MAY_HAVE_RUN = "This may already have run. It was cut off midway, so approving could do it twice."


class Attention(Value):
    """One wait for a person, with the verdict behind it."""

    id: str
    ticket: int
    title: str
    kind: Kind
    on: On
    status: Status = "pending"
    prompt: str
    form: JsonObject | None = None
    action: Action | None = None
    similar: tuple[Similar, ...] = ()
    """What `approve --similar` would allow. It is not offered if this is empty."""
    may_have_run: bool = False
    """Whether the action was begun before and cut off, so that approving it could do it twice."""
    work: Work | None = None
    plan: Plan | None = None
    attempts: tuple[int, ...] = ()
    """If accepting it stops other attempts at the same task, all of those tickets, with its own."""
    target: str | None = None
    """The branch that approving a review sends the work to."""
    evidence: Evidence | None = None
    snapshot: str | None = None
    """The commit that records the worktree as it was when the wait began."""
    sampled: bool = False
    """Whether a rule would have accepted the work, and it was drawn for a person to look at anyway."""
    strength: Strength
    rule: str
    reason: str = ""
    deadline: datetime | None = None
    on_timeout: OnTimeout | None = None
    until: datetime | None = None
    """When the executor withdraws its question, whatever the verdict."""
    opened_at: datetime
    closed_at: datetime | None = None
    closed_by: str | None = None
    closed_by_kind: ActorKind | None = None
    resolution: Resolution | None = None
    edited: bool = False
    """Whether it was approved only after its arguments had been changed."""
    replies: tuple[Reply, ...] = ()
    """The replies that it takes, the most usual first. This is filled in when it is read, and is not stored."""

    @property
    def number(self) -> int:
        return int(self.id.partition(".")[2])

    def editable(self) -> JsonObject:
        """Return what a person can change as they approve: an action's arguments, or a plan's text and tickets."""
        if self.plan:
            return self.plan.model_dump(mode="json")
        return self.action.args if self.action else {}

    def reply_commands(self) -> list[str]:
        """Return the commands that a person can type to reply."""
        values = '"..."'
        if self.form is not None:
            values = " ".join(f"{name}=..." for name in self.form.get("required") or self.form["properties"])
        commands: dict[Reply, str] = {
            "answer": f"bide answer {self.id} {values}".rstrip(),
            "approve": f"bide approve {self.id}",
            "reject": f'bide reject {self.id} --note "..."',
            "similar": f"bide approve {self.id} --similar",
            "message": f'bide say {self.ticket} "..."',
            "resume": f"bide resume {self.ticket}",
            "retry": f"bide retry {self.ticket}",
            "stop": f"bide stop {self.ticket}",
        }
        return [commands[reply] for reply in self.replies if reply in commands]


def split_id(written: str) -> tuple[int, int | None]:
    """Return the ticket's number and the Attention's: (12, 3) for `12.3`, and (12, None) for `12`."""
    match = re.fullmatch(r"#?(\d{1,9})(?:\.(\d{1,9}))?", written.strip())
    if not match:
        raise BideError(
            "not_found",
            f"{written!r} is not an id. Tickets look like 12 and Attentions like 12.3.",
            remedy="list_attentions",
        )
    return int(match[1]), int(match[2]) if match[2] else None
