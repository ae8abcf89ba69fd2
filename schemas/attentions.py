"""The record of one wait for a person."""

import re
from datetime import datetime
from typing import Literal

from schemas.actions import Action, Similar
from schemas.errors import BideError
from schemas.signals import On, OnTimeout, Strength
from schemas.values import JsonObject, Value
from schemas.work import Work

Kind = Literal["approval", "question", "review", "blocked", "failed", "delivery"]
Status = Literal["pending", "resolved", "expired", "withdrawn"]
Resolution = Literal["answered", "approved", "rejected", "released", "expired", "withdrawn"]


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
    work: Work | None = None
    snapshot: str | None = None
    """The commit that has the worktree as it stood."""
    strength: Strength
    rule: str
    reason: str = ""
    deadline: datetime | None = None
    on_timeout: OnTimeout | None = None
    opened_at: datetime
    closed_at: datetime | None = None
    closed_by: str | None = None
    resolution: Resolution | None = None
    edited: bool = False
    """It was approved only with other arguments."""

    @property
    def number(self) -> int:
        return int(self.id.partition(".")[2])

    def reply_commands(self) -> list[str]:
        """What a person can type next."""
        match self.kind:
            case "question" if self.form is not None:
                names = self.form.get("required") or self.form["properties"]
                return [" ".join(["bide answer", self.id, *(f"{name}=..." for name in names)])]
            case "question":
                return [f'bide answer {self.id} "..."']
            case "approval" if self.similar:
                return [
                    f"bide approve {self.id}",
                    f'bide reject {self.id} --note "..."',
                    f"bide approve {self.id} --similar",
                ]
            case "approval" | "review":
                return [f"bide approve {self.id}", f'bide reject {self.id} --note "..."']
            case "blocked" if self.rule == "guard:host":
                return [f"bide retry {self.ticket}", f"bide stop {self.ticket}"]
            case "blocked" | "failed":
                return [
                    f'bide say {self.ticket} "..."',
                    f"bide resume {self.ticket}",
                    f"bide stop {self.ticket}",
                ]
            case "delivery":
                return [f"bide resume {self.ticket}", f"bide stop {self.ticket}"]


def split_id(written: str) -> tuple[int, int | None]:
    """`12.3` as (12, 3), and `12` as (12, None)."""
    match = re.fullmatch(r"#?(\d{1,9})(?:\.(\d{1,9}))?", written.strip())
    if not match:
        raise BideError(
            "not_found",
            f"{written!r} is not an id. Tickets look like 12 and Attentions like 12.3: see `bide inbox`.",
        )
    return int(match[1]), int(match[2]) if match[2] else None
