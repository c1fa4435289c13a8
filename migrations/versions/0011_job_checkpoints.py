"""Job checkpoints, the drains that wait for them, and the work that evictions lost."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "job_checkpoints",
        sa.Column("job", KEY, nullable=False),
        sa.Column("completed_after", sa.Double(), nullable=True),
        sa.Column("completed_before", sa.Double(), nullable=True),
        sa.Column("confirmed_by", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=True),
        sa.Column("is_signalled", sa.Boolean(), nullable=False),
        sa.Column("evicted_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("job"),
    )
    is_requested = sa.text("requested_at IS NOT NULL")
    op.create_index(
        "job_checkpoints_requested",
        "job_checkpoints",
        ["requested_at"],
        postgresql_where=is_requested,
        sqlite_where=is_requested,
    )
    op.create_table(
        "checkpoint_waits",
        sa.Column("job", KEY, nullable=False),
        sa.Column("incident_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("is_active", sa.Boolean(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("job", "incident_id"),
    )
    op.create_table(
        "drain_evictions",
        sa.Column("id", ID, nullable=False),
        sa.Column("job", KEY, nullable=False),
        sa.Column("node", KEY, nullable=False),
        sa.Column("pool", KEY, nullable=False),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column("cause", KEY, nullable=False),
        sa.Column("gpus", sa.Integer(), nullable=False),
        sa.Column("evicted_at", sa.Double(), nullable=False),
        sa.Column("lost_seconds", sa.Double(), nullable=False),
        sa.Column("is_after_checkpoint", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("drain_evictions_evicted", "drain_evictions", ["evicted_at"])
