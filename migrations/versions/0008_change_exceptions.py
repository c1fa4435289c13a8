"""Freeze exceptions for one change, and the pager's events that have been applied."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("waivers", sa.Column("change", sa.Text(), server_default="", nullable=False))
    op.create_table(
        "pager_events",
        sa.Column("id", KEY, nullable=False),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
