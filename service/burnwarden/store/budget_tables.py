"""The ledger, budgets and freezes. Times are Unix seconds."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text, UniqueConstraint

from burnwarden.store.tables import Id, Key, build_partial_index_options, metadata

# One ledger per SLO definition, so that the counts of an edited query are never added to earlier ones.
ledgers = Table(
    "ledgers",
    metadata,
    Column("id", Id, primary_key=True),
    Column("slo", Key, nullable=False),
    Column("definition", Key, nullable=False),
    Column("synced_from", Double, nullable=False),
    Column("synced_until", Double, nullable=False),
    Column("compacted_until", Double, nullable=False),
    Column("version", Integer, nullable=False),  # for optimistic concurrency control
    UniqueConstraint("slo", "definition", name="ledgers_measure"),
    sqlite_autoincrement=True,
)

tallies = Table(
    "tallies",
    metadata,
    Column("ledger_id", BigInteger, primary_key=True),
    Column("starts_at", Double, primary_key=True),
    Column("ends_at", Double, nullable=False),
    Column("good", Double, nullable=False),
    Column("total", Double, nullable=False),
)

exclusions = Table(
    "exclusions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("slo", Key, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("made_at", Double, nullable=False),
    Column("withdrawn_at", Double),
    Column("withdrawn_by", Text),
    Index("exclusions_slo", "slo"),
    sqlite_autoincrement=True,
)

# The JSON of each SLO's last evaluated `Budget`, so that listing budgets does not sum the ledgers.
budgets = Table(
    "budgets",
    metadata,
    Column("slo", Key, primary_key=True),
    Column("state", LargeBinary, nullable=False),
)

_NOT_ENDED = "ended_at IS NULL"
freezes = Table(
    "freezes",
    metadata,
    Column("id", Id, primary_key=True),
    Column("scope", Key, nullable=False),
    Column("kind", Text, nullable=False),
    Column("cause", Key, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("ended_at", Double),
    Column("ended_by", Text, nullable=False, server_default=""),
    Column("end_reason", Text, nullable=False, server_default=""),
    Index(
        "freezes_standing", "scope", "kind", "cause", unique=True, **build_partial_index_options(_NOT_ENDED)
    ),
    sqlite_autoincrement=True,
)

waivers = Table(
    "waivers",
    metadata,
    Column("id", Id, primary_key=True),
    Column("scope", Key, nullable=False),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("granted_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("last_freeze", BigInteger, nullable=False),
    Column("revoked_at", Double),
    Column("revoked_by", Text, nullable=False, server_default=""),
    Column("change", Text, nullable=False, server_default=""),  # empty if it covers every change
    Index("waivers_expiry", "expires_at"),
    sqlite_autoincrement=True,
)
