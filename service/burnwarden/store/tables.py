"""The tables of incidents and of the outbox. Times are Unix seconds."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()
Id = BigInteger().with_variant(Integer, "sqlite")
# Keys are compared and never shown in order, and a locale's collation would slow every insert.
Key = Text().with_variant(Text(collation="C"), "postgresql")


def build_partial_index_options(condition: str) -> dict[str, Any]:
    """Return the options of a partial index. SQLite uses it only if a query repeats `condition` exactly."""
    return {"postgresql_where": text(condition), "sqlite_where": text(condition)}


# One row contains a whole incident, so that a new alert costs one insert. `state` is the JSON of
# `Incident`; the other columns are copies of its fields, for queries.
incidents = Table(
    "incidents",
    metadata,
    Column("id", Id, primary_key=True),
    Column("latest_of", Key),  # the subject's key, on its newest incident only
    Column("kind", Text, nullable=False),
    Column("subject", Key, nullable=False),
    Column("severity", Text, nullable=False),
    Column("runbook", Text, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
    Column("due_at", Double),
    Column("live", Boolean, nullable=False),  # open, or closed while its alerts still fire
    Column("attention", Boolean, nullable=False),
    Column("drill", Boolean, nullable=False),
    Column("phase", Text),  # of its cordon, while there is one
    Column("urgency", Integer, nullable=False),
    Column("group_id", BigInteger),
    Column("state", LargeBinary, nullable=False),
    # Together, the constraint and the index allow at most one open incident per subject.
    CheckConstraint("closed_at IS NOT NULL OR latest_of IS NOT NULL", name="open_incident_is_latest"),
    Index(
        "incidents_latest", "latest_of", unique=True, **build_partial_index_options("latest_of IS NOT NULL")
    ),
    Index("incidents_live", "id", **build_partial_index_options("live")),
    Index("incidents_due", "due_at", **build_partial_index_options("due_at IS NOT NULL")),
    Index("incidents_attention", "id", **build_partial_index_options("attention")),
    Index("incidents_phase", "phase", **build_partial_index_options("phase IS NOT NULL")),
    Index("incidents_group", "group_id", **build_partial_index_options("group_id IS NOT NULL")),
    # For the API's lists, so that counting a million incidents does not read their `state`.
    Index("incidents_facets", "runbook", "severity", "drill", "kind", "subject"),
    Index("incidents_opened", "opened_at"),
    Index("incidents_subject", "kind", "subject", **build_partial_index_options("kind <> 'alert'")),
    sqlite_autoincrement=True,
)

# No table has a foreign key to incidents: checking one would double the cost of a storm's writes.
timeline = Table(
    "timeline",
    metadata,
    Column("id", Id, primary_key=True),
    Column("incident_id", BigInteger),  # null for fleet-wide entries, such as a pause
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
    Index("timeline_incident", "incident_id"),
)

UNFINISHED, FINISHED = "finished_at IS NULL", "finished_at IS NOT NULL"
actions = Table(
    "actions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    Column("lane", Key, nullable=False),  # the queue
    Column("kind", Text, nullable=False),
    Column("topic", Text, nullable=False),  # an incident's actions with one queue and topic run in order
    Column("state", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),  # while running, the end of the lease
    Column("finished_at", Double),
    Column("claims", Integer, nullable=False, server_default="0"),  # identifies the current lease
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("failing_since", Double),
    Column("result", Text, nullable=False),
    Column("folded_into", BigInteger),
    Column("action", LargeBinary, nullable=False),
    Index("actions_incident", "incident_id"),
    Index("actions_queue", "lane", "state", "id", **build_partial_index_options(UNFINISHED)),
    # Also the unfinished rows. The different condition keeps planners from confusing it with `actions_queue`.
    Index(
        "actions_sequence",
        "lane",
        "topic",
        "incident_id",
        "id",
        **build_partial_index_options("coalesce(finished_at, 0) = 0"),
    ),
    Index("actions_failed", "id", **build_partial_index_options("state = 'failed'")),
    # For the API's lists.
    Index("actions_facets", "state", "kind", "lane", **build_partial_index_options(FINISHED)),
    Index("actions_folded", "folded_into", **build_partial_index_options("folded_into IS NOT NULL")),
    sqlite_autoincrement=True,
)

# The delivery record of a page or ticket at one destination.
threads = Table(
    "threads",
    metadata,
    Column("incident_id", BigInteger, primary_key=True),
    Column("lane", Key, primary_key=True),
    Column("topic", Key, primary_key=True),
    Column("attempted_at", Double),  # set while an attempt to open it has an unknown outcome
    Column("doubtful", Boolean, nullable=False),  # a reply was lost, so a duplicate may exist
    Column("closed", Boolean, nullable=False),
    Column("ref", Text),
    Column("url", Text),
    Index("threads_doubtful", "lane", **build_partial_index_options("doubtful")),
)

# The intervals in which a node was cordoned for an incident. The guards count the recent ones.
outages = Table(
    "outages",
    metadata,
    Column("incident_id", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("node", Key, nullable=False),
    Column("pool", Text, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("cause", Text, nullable=False),
    Column("drill", Boolean, nullable=False),
    Column("dry_run", Boolean, nullable=False),
    Column("fault_at", Double, nullable=False),
    Column("detected_at", Double, nullable=False),
    Column("admitted_at", Double, nullable=False),
    Column("started_at", Double),  # null unless the cordon has taken effect
    Column("evicted_at", Double),
    Column("drained_at", Double),
    Column("repaired_at", Double),
    Column("ended_at", Double),
    Column("overruled_by", Text, nullable=False),
    Column("validation_seconds", Double),
    Column("operator_seconds", Double),
    Index("outages_started", "started_at"),
    Index("outages_node", "node", "admitted_at"),
)

# The intervals in which a real fault's alerts fired on a node, whether or not the node was cordoned.
faults = Table(
    "faults",
    metadata,
    Column("incident_id", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("node", Key, nullable=False),
    Column("pool", Text, nullable=False),
    Column("domain", Text, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("runbook", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("kills_jobs", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("detected_at", Double, nullable=False),
    Column("ended_at", Double),
    Index("faults_detected", "detected_at"),
    Index("faults_node", "node", "started_at"),
)

# Every GPU node ever seen. It retains the GPU count of a node whose GPUs disappear, and yields node-days.
inventory = Table(
    "inventory",
    metadata,
    Column("uid", Key, primary_key=True),
    Column("node", Key, nullable=False),
    Column("pool", Text, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("first_seen_at", Double, nullable=False),
    Column("gone_at", Double),
    Column("reported_gpus", Integer, nullable=False, server_default="0"),  # see `NodeHistory`
)

# The node of an alert that identifies it indirectly. That identifier may be gone when the alert resolves.
placements = Table(
    "placements",
    metadata,
    Column("fingerprint", Key, primary_key=True),
    Column("node", Text, nullable=False),
    Column("at", Double, nullable=False),
)

# Small documents by name: the fleet's controls, each destination's storms, heartbeats.
registers = Table(
    "registers",
    metadata,
    Column("name", Key, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

# The last claimed tick of each scheduled task.
ticks = Table(
    "ticks",
    metadata,
    Column("job", Key, primary_key=True),
    Column("at", Double, nullable=False),
)

# The alerts that `alertmanager` destinations must keep re-sending.
forwarded_alerts = Table(
    "forwarded_alerts",
    metadata,
    Column("destination", Key, primary_key=True),
    Column("key", Key, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("min_ends_at", Double, nullable=False),
    Column("ends_at", Double),
    Column("content", LargeBinary, nullable=False),
)

# The pager's webhook events that have been applied to an incident.
pager_events = Table(
    "pager_events",
    metadata,
    Column("id", Key, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
)
