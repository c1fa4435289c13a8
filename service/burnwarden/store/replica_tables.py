"""Short-lived state that replicas share: wake-ups, revoked sessions and sign-in throttling."""

from sqlalchemy import BigInteger, Column, Double, Table

from burnwarden.store.tables import Key, metadata

# Replaces LISTEN behind a connection pooler. A sender increments `version`.
wakeups = Table(
    "wakeups",
    metadata,
    Column("channel", Key, primary_key=True),
    Column("version", BigInteger, nullable=False),
)

# Sessions that were signed out and sign-in links that were used.
revoked_sessions = Table(
    "revoked_sessions",
    metadata,
    Column("id", Key, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

# A leaky bucket of failed sign-ins for each client address. It is empty at `expires_at`.
sign_in_throttles = Table(
    "sign_in_throttles",
    metadata,
    Column("client", Key, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
