"""The table of task runs. Times are Unix seconds."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

# `run` is the JSON of `TaskRun`; the columns between `node` and it are copies of its fields, for queries.
tasks = Table(
    "tasks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    Column("number", Integer, nullable=False),
    Column("node", Key, nullable=False),
    Column("task", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("outcome", Text),
    Column("ready", Boolean, nullable=False),
    Column("blocked_reason", Text, nullable=False),
    Column("requested_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("repair_outcome", Text),
    Column("repair_ended_at", Double),
    Column("run", LargeBinary, nullable=False),
    Index("tasks_incident", "incident_id", "number", unique=True),
    Index("tasks_unfinished", "node", unique=True, **build_partial_index_options("finished_at IS NULL")),
    Index("tasks_node", "node", "id"),
    Index("tasks_finished", "finished_at", **build_partial_index_options("finished_at IS NOT NULL")),
    Index("tasks_repairs", "repair_ended_at", **build_partial_index_options("repair_ended_at IS NOT NULL")),
    sqlite_autoincrement=True,
)
