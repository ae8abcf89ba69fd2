"""Add attachments, web sessions and what sources remember, and each ticket's repository, contents and words.

The words are left for the store to fill in, since they must be split in the way that today's searches split them.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ADD = "INSERT INTO ticket_words_index (rowid, words) VALUES (new.ticket, new.words);"
_REMOVE = "INSERT INTO ticket_words_index (ticket_words_index, rowid, words) VALUES ('delete', old.ticket, old.words);"
_FULL_TEXT_INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE ticket_words_index USING fts5"
        "(words, content=ticket_words, content_rowid=ticket, "
        "tokenize=ascii, detail=none, columnsize=0, prefix='1 2 3')",
        f"CREATE TRIGGER ticket_words_added AFTER INSERT ON ticket_words BEGIN {_ADD} END",
        f"CREATE TRIGGER ticket_words_changed AFTER UPDATE ON ticket_words BEGIN {_REMOVE} {_ADD} END",
    ],
    "postgresql": [
        "ALTER TABLE ticket_words ADD COLUMN indexed tsvector "
        "GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED",
        "CREATE INDEX ticket_words_index ON ticket_words USING gin (indexed) WITH (gin_pending_list_limit = 256)",
    ],
}


def upgrade() -> None:
    op.add_column("tickets", sa.Column("repo", sa.Text))
    op.drop_index("tickets_by_phase")
    op.create_index("tickets_by_phase", "tickets", ["phase", "id", "executor", "repo"])
    op.create_table(
        "attached_files",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "bide_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
    )
    op.create_table(
        "source_records",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "ticket_words",
        sa.Column("ticket", sa.Integer, sa.ForeignKey("tickets.id"), primary_key=True),
        sa.Column("words", sa.Text, nullable=False),
    )
    contents = op.create_table(
        "ticket_contents",
        sa.Column("ticket", sa.Integer, sa.ForeignKey("tickets.id"), primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    for statement in _FULL_TEXT_INDEX[op.get_bind().dialect.name]:
        op.execute(statement)
    page, last = sa.text("SELECT id, body FROM tickets WHERE id > :last ORDER BY id LIMIT 500"), 0
    while rows := op.get_bind().execute(page, {"last": last}).all():
        last = rows[-1][0]
        found = [{"ticket": number, "body": _contents_of(body)} for number, body in rows]
        op.bulk_insert(contents, [row for row in found if row["body"]])


def _contents_of(body: str) -> str | None:
    """The ticket's row keeps its copy until it is next written."""
    try:
        spec = json.loads(body)["spec"]
        contents = {"body": spec["body"], "data": spec["data"]}
    except (ValueError, LookupError, TypeError):
        return None
    return json.dumps(contents, ensure_ascii=False) if any(contents.values()) else None
