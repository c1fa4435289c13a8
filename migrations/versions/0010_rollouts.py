"""Rollouts and their nodes."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "rollouts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("rollout", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("rollouts_ended", "rollouts", ["ended_at"])
    op.create_table(
        "rollout_nodes",
        sa.Column("rollout_id", sa.BigInteger(), primary_key=True),
        sa.Column("node", KEY, primary_key=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("incident_id", sa.BigInteger()),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
    )
    op.create_index("rollout_nodes_state", "rollout_nodes", ["rollout_id", "state", "position"])
    is_unfinished = sa.text("ended_at IS NULL")
    op.create_index(
        "rollout_nodes_unfinished",
        "rollout_nodes",
        ["node"],
        unique=True,
        postgresql_where=is_unfinished,
        sqlite_where=is_unfinished,
    )
