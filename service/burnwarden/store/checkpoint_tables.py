"""The tables of job checkpoints and evictions. Times are Unix seconds."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

# Each job's latest checkpoint and request. The row's lock serializes the drains that wait for the job.
job_checkpoints = Table(
    "job_checkpoints",
    metadata,
    Column("job", Key, primary_key=True),
    Column("completed_after", Double),
    Column("completed_before", Double),
    Column("confirmed_by", Text, nullable=False),
    Column("requested_at", Double),
    Column("is_signalled", Boolean, nullable=False),
    Column("evicted_at", Double),
    Index(
        "job_checkpoints_requested", "requested_at", **build_partial_index_options("requested_at IS NOT NULL")
    ),
)

# The drains that wait for a job's checkpoint. A request with no active row is removed from its job.
checkpoint_waits = Table(
    "checkpoint_waits",
    metadata,
    Column("job", Key, primary_key=True),
    Column("incident_id", BigInteger, primary_key=True, autoincrement=False),
    Column("is_active", Boolean, nullable=False),  # false while the drain may not use a checkpoint
    Column("message", Text, nullable=False),  # the latest timeline entry, which is not repeated
)

drain_evictions = Table(
    "drain_evictions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job", Key, nullable=False),
    Column("node", Key, nullable=False),
    Column("pool", Key, nullable=False),
    Column("incident_id", BigInteger, nullable=False),
    Column("cause", Key, nullable=False),
    Column("gpus", Integer, nullable=False),  # of the whole job
    Column("evicted_at", Double, nullable=False),
    Column("lost_seconds", Double, nullable=False),
    Column("is_after_checkpoint", Boolean, nullable=False),
    Index("drain_evictions_evicted", "evicted_at"),
    sqlite_autoincrement=True,
)
