"""Task runs, and the time that an outage spent in validation and waiting for an operator."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "tasks",
        sa.Column("id", ID, primary_key=True),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("node", KEY, nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("ready", sa.Boolean(), nullable=False),
        sa.Column("blocked_reason", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("repair_outcome", sa.Text()),
        sa.Column("repair_ended_at", sa.Double()),
        sa.Column("run", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("tasks_incident", "tasks", ["incident_id", "number"], unique=True)
    op.create_index("tasks_node", "tasks", ["node", "id"])
    for name, column, condition, is_unique in (
        ("tasks_unfinished", "node", "finished_at IS NULL", True),
        ("tasks_finished", "finished_at", "finished_at IS NOT NULL", False),
        ("tasks_repairs", "repair_ended_at", "repair_ended_at IS NOT NULL", False),
    ):
        where = sa.text(condition)
        op.create_index(name, "tasks", [column], unique=is_unique, postgresql_where=where, sqlite_where=where)
    op.add_column("outages", sa.Column("validation_seconds", sa.Double()))
    op.add_column("outages", sa.Column("operator_seconds", sa.Double()))
