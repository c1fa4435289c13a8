"""An index that finds the first unfinished action of each queue, topic and incident."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index(
        "actions_sequence",
        "actions",
        ["lane", "topic", "incident_id", "id"],
        postgresql_where=sa.text("coalesce(finished_at, 0) = 0"),
        sqlite_where=sa.text("coalesce(finished_at, 0) = 0"),
    )
