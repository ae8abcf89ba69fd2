"""Add what each queued ticket's next turn is to do, which tickets are in the merge queue, and the suspended rules."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "suspended_rules", sa.Column("name", sa.Text, primary_key=True), sa.Column("reason", sa.Text, nullable=False)
    )
    # A turn that finds itself with the wrong kind of slot waits for the right one, so `work` will do for all.
    op.add_column("tickets", sa.Column("step", sa.Text, nullable=False, server_default="work"))
    op.add_column("tickets", sa.Column("accepted_at", sa.Double))
    has_one = sa.text("accepted_at IS NOT NULL")
    op.create_index("tickets_to_land", "tickets", ["accepted_at"], sqlite_where=has_one, postgresql_where=has_one)
    # These waited for the user to finish a rebase. Other accepted work joins the queue when it is next claimed.
    waiting = sa.text("UPDATE tickets SET accepted_at = 0 WHERE phase = 'idle' AND body LIKE :cause")
    op.execute(waiting.bindparams(cause='%"cause":%"target"%'))
