"""The tables of drill runs and of each drill's status."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, Table, Text

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

# `run` is the JSON of `Run`; the other columns are copies of its fields, for queries.
drill_runs = Table(
    "drill_runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("drill", Key, nullable=False),
    Column("subject", Key, nullable=False),
    Column("state", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("leased_until", Double, nullable=False),
    Column("claims", Integer, nullable=False),  # identifies the current lease
    Column("run", LargeBinary, nullable=False),
    Index("drill_runs_drill", "drill", "id"),
    Index("drill_runs_ended", "ended_at"),
    # At most one active run per drill, and per node or SLO.
    Index(
        "drill_runs_one_of_a_drill", "drill", unique=True, **build_partial_index_options("ended_at IS NULL")
    ),
    Index(
        "drill_runs_one_on_a_subject",
        "subject",
        unique=True,
        **build_partial_index_options("ended_at IS NULL"),
    ),
    sqlite_autoincrement=True,
)

# Separate from the runs, so that deleting old runs cannot make a gate appear new or unproven.
drill_standings = Table(
    "drill_standings",
    metadata,
    Column("drill", Key, primary_key=True),
    Column("known_since", Double, nullable=False),
    Column("proven_at", Double),
    Column("failures", Integer, nullable=False),  # since it last passed
)
