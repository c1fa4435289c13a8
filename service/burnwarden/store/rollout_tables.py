"""The tables of rollouts and of their nodes."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

# `rollout` is the JSON of `Rollout`; the other columns are copies of its fields, for queries.
rollouts = Table(
    "rollouts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("state", Text, nullable=False),
    Column("ended_at", Double),
    Column("rollout", LargeBinary, nullable=False),
    Index("rollouts_ended", "ended_at"),
    sqlite_autoincrement=True,
)

rollout_nodes = Table(
    "rollout_nodes",
    metadata,
    Column("rollout_id", BigInteger, primary_key=True),
    Column("node", Key, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("incident_id", BigInteger),
    Column("detail", Text, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Index("rollout_nodes_state", "rollout_id", "state", "position"),
    # A node is pending or active in at most one rollout.
    Index("rollout_nodes_unfinished", "node", unique=True, **build_partial_index_options("ended_at IS NULL")),
)
