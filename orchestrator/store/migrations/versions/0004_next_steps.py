"""Add what each queued ticket's next turn is to do, so that checks and `prepare` can queue for slots of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # A turn that finds itself with the wrong kind of slot waits for the right one, so `work` will do for all.
    op.add_column("tickets", sa.Column("step", sa.Text, nullable=False, server_default="work"))
