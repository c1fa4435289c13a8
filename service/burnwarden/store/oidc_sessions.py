"""Console sessions that began with single sign-on, as rows of `registers`.

A row's name has the expiry and a digest of the cookie, so the database holds no credential.
"""

from msgspec import Struct
from sqlalchemy import select

from burnwarden.store.codec import Codec, UndecodableError
from burnwarden.store.database import Connection
from burnwarden.store.tables import registers


class OidcSession(Struct, frozen=True, forbid_unknown_fields=True):
    issuer: str
    name: str
    groups: tuple[str, ...]


_CODEC = Codec("oidc-session", OidcSession)


async def add_session(
    connection: Connection, digest: str, expires_at: float, session: OidcSession, now: float
) -> None:
    is_expired = (registers.c.name >= _build_name("", 0)) & (registers.c.name < _build_name("", now))
    await connection.execute(registers.delete().where(is_expired))
    await connection.execute(
        registers.insert().values(name=_build_name(digest, expires_at), value=_CODEC.encode(session))
    )


async def find_session(connection: Connection, digest: str, expires_at: float) -> OidcSession | None:
    value = await connection.scalar(
        select(registers.c.value).where(registers.c.name == _build_name(digest, expires_at))
    )
    try:
        return None if value is None else _CODEC.decode(value)
    except UndecodableError:
        return None  # the user signs in again


async def delete_session(connection: Connection, digest: str, expires_at: float) -> None:
    await connection.execute(registers.delete().where(registers.c.name == _build_name(digest, expires_at)))


def _build_name(digest: str, expires_at: float) -> str:
    return f"oidc-session/{int(expires_at):012d}/{digest}"
