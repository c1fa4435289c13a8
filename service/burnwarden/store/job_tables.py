"""The tables of job runs. Times are Unix seconds."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

INFRA = "cause = 'infra'"

# The columns that are filtered and summed. The table is narrow, because a year's scorecard reads every row.
job_runs = Table(
    "job_runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job", Key, nullable=False),
    Column("pool", Key, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("final", Boolean, nullable=False),
    Column("cause", Key, nullable=False),
    Column("fault", Key, nullable=False),
    Column("incident_id", BigInteger),
    Column("settle_at", Double),
    # GPU-seconds
    Column("queue", Double, nullable=False),
    Column("productive", Double, nullable=False),
    Column("restart", Double, nullable=False),
    Column("checkpoint", Double, nullable=False),
    Column("lost", Double, nullable=False),
    Column("other", Double, nullable=False),
    Column("cost", Double, nullable=False),
    Column("reported", Double),  # the whole run, if it reported its own times
    Column("measured", Double),  # the productive time, if its MFU is known
    Column("useful", Double),  # `measured` multiplied by the MFU
    Index("job_runs_job", "job", "ended_at"),
    Index("job_runs_ended", "ended_at"),
    Index("job_runs_infra", "ended_at", **build_partial_index_options(INFRA)),
    Index("job_runs_settle", "settle_at", **build_partial_index_options("settle_at IS NOT NULL")),
    Index("job_runs_incident", "incident_id", **build_partial_index_options("incident_id IS NOT NULL")),
    sqlite_autoincrement=True,
)

job_states = Table(
    "job_states",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("nodes", Text, nullable=False),  # each name is enclosed in line feeds, for substring search
    Column("state", LargeBinary, nullable=False),  # the JSON of `Run`
)
