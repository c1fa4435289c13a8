"""Session revocation and sign-in throttling, shared by all replicas."""

from sqlalchemy import select

from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.replica_tables import revoked_sessions, sign_in_throttles

MAX_CONSECUTIVE_FAILURES = 10
SECONDS_PER_FAILURE = 6
_BUCKET_SECONDS = MAX_CONSECUTIVE_FAILURES * SECONDS_PER_FAILURE
_CLOCK_TOLERANCE_SECONDS = 24 * 3600


async def revoke_session(connection: Connection, session_id: str, expires_at: float, now: float) -> bool:
    """Return False if `session_id` was already revoked."""
    # Kept past its expiry, because a replica whose clock is behind still accepts the signature.
    is_obsolete = revoked_sessions.c.expires_at < now - _CLOCK_TOLERANCE_SECONDS
    await connection.execute(revoked_sessions.delete().where(is_obsolete))
    statement = dialect.build_upsert(connection, revoked_sessions).values(
        id=session_id, expires_at=expires_at
    )
    inserted_id = await connection.scalar(statement.on_conflict_do_nothing().returning(revoked_sessions.c.id))
    return inserted_id is not None


async def is_session_revoked(connection: Connection, session_id: str) -> bool:
    query = select(revoked_sessions.c.id).where(revoked_sessions.c.id == session_id)
    return await connection.scalar(query) is not None


async def admit_attempt(connection: Connection, client: str, now: float, *, is_valid: bool) -> float:
    """Return 0 and count the attempt if it failed, or else the seconds until `client` may try again.

    A valid attempt is throttled too, or the response would still reveal a correct guess.
    """
    await dialect.acquire_lock(connection, "sign-in")
    columns = sign_in_throttles.c
    # The upper bound removes rows that were written before the clock was stepped back.
    is_current = columns.expires_at.between(now, now + 2 * _BUCKET_SECONDS)
    await connection.execute(sign_in_throttles.delete().where(~is_current))
    stored_expiry = await connection.scalar(select(columns.expires_at).where(columns.client == client))
    expires_at: float = (stored_expiry or now) + SECONDS_PER_FAILURE
    if (retry_after := expires_at - now - _BUCKET_SECONDS) > 0:
        return retry_after
    if not is_valid:
        row = (client, expires_at)
        await dialect.insert_many(
            connection, sign_in_throttles, ("client", "expires_at"), [row], replace=True
        )
    return 0
