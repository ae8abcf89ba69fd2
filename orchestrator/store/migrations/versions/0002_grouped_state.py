"""Group a ticket's fields, store as facts what format 0001 left in text, and add transcripts and schedules."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Body = dict[str, Any]
_GROUPS = {
    "pending": "admitted signal waits idle not_before redeliver released",
    "relatives": "awaits failed_after is_watched family parent depth children open_children starts_from incoming check "
    "reviewers findings forked leaves_sandbox",
    "run": "stage turn setup host worktree work accepted_by has_run offers reruns",
    "gate": "grants similar rejected refusals running cut_off",
    "unattended": "used setbacks crashes failed_launches failed_checks",
    "counts": "events turns attentions inputs inputs_read last_message last_urgent journal journal_start",
}
_ABILITIES = {
    "shell": {"reads_inputs": False, "runs_a_fixed_command": True},
    "acp": {"keeps_its_own_conversation": True, "is_an_agent": True},
    "llm": {"is_an_agent": True},
}


def upgrade() -> None:
    op.rename_table("snapshots", "past_states")
    op.create_table(
        "transcripts",
        sa.Column("ticket", sa.Integer, sa.ForeignKey("tickets.id"), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "schedules",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("ticket", sa.Integer),
    )
    _rewrite("tickets", ["id"], _upgrade_ticket)
    _rewrite("past_states", ["ticket", "number"], _upgrade_ticket)
    _rewrite("attentions", ["ticket", "number"], _upgrade_attention, "closed_at IS NOT NULL")
    _rewrite("events", ["position"], _upgrade_ending, "type = 'ended'")
    op.execute("UPDATE spending SET cost = 0 WHERE cost > 1e300")


def _rewrite(name: str, keys: list[str], change: Callable[[Body], None], condition: str = "true") -> None:
    """Change the body of each row, a page at a time. A row that is damaged is left as it is."""
    connection, table = op.get_bind(), sa.table(name, *map(sa.column, [*keys, "body"]))
    key = [table.c[column] for column in keys]
    page = sa.select(table).where(sa.text(condition)).order_by(*key).limit(500)
    update = table.update().where(*(column == sa.bindparam(f"old_{column.name}") for column in key))
    last = [0] * len(key)
    while rows := connection.execute(page.where(sa.tuple_(*key) > sa.tuple_(*last))).all():
        last, changed = list(rows[-1][:-1]), []
        for *values, text in rows:
            try:
                body = json.loads(text)
                change(body)
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
            where = {f"old_{column}": value for column, value in zip(keys, values, strict=True)}
            changed.append(where | {"body": json.dumps(body, ensure_ascii=False, separators=(",", ":"))})
        if changed:
            connection.execute(update, changed)


def _upgrade_ticket(ticket: Body) -> None:
    ticket["worktree"] = ticket.pop("tree")
    ticket["accepted_by"] = _actor(ticket["accepted_by"] or "bide")
    for grant in ticket["grants"]:
        grant["by"] = _actor(grant["by"])
    if setup := ticket["setup"]:
        setup["abilities"] = _ABILITIES.get(setup["kind"], {})
    for signal in filter(None, [ticket["signal"], *(wait["signal"] for wait in ticket["waits"])]):
        signal["abilities"] = _ABILITIES.get(signal["executor_kind"], {})
    # An infinite cost was written as null, which made the row unreadable.
    for usage in filter(None, [ticket["usage"], ticket["used"], ticket["family"] and ticket["family"]["used"]]):
        usage["cost"] = usage["cost"] or 0
    ticket["secrets"] = [str(secret) for secret in ticket["secrets"]]
    for group, names in _GROUPS.items():
        ticket[group] = {name: ticket.pop(name) for name in names.split() if name in ticket}


def _actor(name: str) -> Body:
    if name.startswith("rule "):
        return {"kind": "rule", "name": name.removeprefix("rule ")}
    return {"kind": "bide" if name == "bide" else "person", "name": name}


def _upgrade_attention(attention: Body) -> None:
    attention["closed_by_kind"] = _actor(attention["closed_by"])["kind"]


def _upgrade_ending(event: Body) -> None:
    """Mark the endings at which `on_accept` did something. Its text was the only sign of that."""
    text = event["text"]
    if text.startswith("succeeded: ") and not text.startswith("succeeded: kept on "):
        was_merged = text.startswith(("succeeded: merged into ", "succeeded: handed to its parent"))
        event["data"]["on_accept"] = "merge" if was_merged or text.endswith(" has its work") else "command"
