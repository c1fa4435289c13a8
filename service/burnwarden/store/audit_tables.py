"""The tables of the audit log."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from burnwarden.store.tables import Id, Key, metadata

audit_entries = Table(
    "audit_entries",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", Double, nullable=False),
    Column("actor", Key, nullable=False),  # empty if the request had no valid credential
    Column("role", Text, nullable=False),
    Column("credential", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("interface", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("parameters", Text, nullable=False),  # a JSON object of strings
    Column("reason", Text, nullable=False),
    Column("outcome", Key, nullable=False),
    Column("status", Integer),
    Column("detail", Text, nullable=False),
    Column("request_count", BigInteger, nullable=False),
    Index("audit_entries_actor", "actor", "id"),
    Index("audit_entries_at", "at"),
    Index("audit_entries_outcome", "outcome", "id"),
    sqlite_autoincrement=True,
)

audit_nodes = Table(
    "audit_nodes",
    metadata,
    Column("entry_id", BigInteger, primary_key=True, autoincrement=False),
    Column("node", Key, primary_key=True),
    Index("audit_nodes_node", "node", "entry_id"),
)
