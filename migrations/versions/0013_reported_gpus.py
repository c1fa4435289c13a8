"""The number of GPUs that a node's exporter has reported."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("inventory", sa.Column("reported_gpus", sa.Integer(), nullable=False, server_default="0"))
