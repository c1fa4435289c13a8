"""Freezes and their overrides (waivers). A row is ended, never reused, so it is also an audit record."""

from typing import Any

from sqlalchemy import ColumnElement, RowMapping, Table, func, not_, or_, select

from burnwarden.domain.budgets.freezes import Freeze, FreezeKind, FreezeOverride, FreezeOverrideKind
from burnwarden.store import dialect
from burnwarden.store.budget_tables import freezes, waivers
from burnwarden.store.database import Connection


def _is_freeze_active(now: float) -> ColumnElement[bool]:
    return freezes.c.ended_at.is_(None) & or_(freezes.c.expires_at.is_(None), freezes.c.expires_at > now)


def _is_waiver_active(now: float) -> ColumnElement[bool]:
    return waivers.c.revoked_at.is_(None) & (waivers.c.expires_at > now)


async def acquire_write_lock(connection: Connection) -> None:
    """Serialize writers. A waiver covers freezes up to an id, so ids must be assigned in commit order."""
    await dialect.acquire_lock(connection, "freezes")


async def list_active_freezes(connection: Connection, now: float, **where: str) -> list[Freeze]:
    query = select(freezes).filter_by(**where).where(_is_freeze_active(now)).order_by(freezes.c.id)
    return [_build_freeze(row) for row in (await connection.execute(query)).mappings()]


async def list_active_waivers(connection: Connection, now: float) -> list[FreezeOverride]:
    query = select(waivers).where(_is_waiver_active(now)).order_by(waivers.c.id)
    return [_build_waiver(row) for row in (await connection.execute(query)).mappings()]


async def start_freeze(
    connection: Connection,
    scope: str,
    kind: FreezeKind,
    cause: str,
    *,
    reason: str,
    author: str,
    now: float,
    expires_at: float | None = None,
) -> Freeze:
    """Freeze `scope` for `cause`, or return the active freeze with the same `scope`, `kind` and `cause`."""
    await acquire_write_lock(connection)
    await connection.execute(
        freezes.update()
        .where(freezes.c.ended_at.is_(None), freezes.c.expires_at <= now)
        .values(ended_at=freezes.c.expires_at, end_reason="expired")
    )
    key = {"scope": scope, "kind": kind, "cause": cause}
    if active_freezes := await list_active_freezes(connection, now, **key):
        return active_freezes[0]
    insert = freezes.insert().values(
        **key, reason=reason, author=author, started_at=now, expires_at=expires_at
    )
    return _build_freeze((await connection.execute(insert.returning(freezes))).mappings().one())


async def end_freezes(
    connection: Connection, *, reason: str, author: str, now: float, **where: Any
) -> list[Freeze]:
    ended = await connection.execute(
        freezes.update()
        .filter_by(**where)
        .where(_is_freeze_active(now))
        .values(ended_at=now, ended_by=author, end_reason=reason)
        .returning(freezes)
    )
    return [_build_freeze(row) for row in ended.mappings()]


async def grant_waiver(
    connection: Connection,
    scope: str,
    kind: FreezeOverrideKind,
    *,
    reason: str,
    author: str,
    now: float,
    until: float,
    change: str = "",
) -> FreezeOverride:
    await acquire_write_lock(connection)
    last_freeze_id = await connection.scalar(select(func.max(freezes.c.id))) or 0
    insert = waivers.insert().values(
        scope=scope,
        kind=kind,
        reason=reason,
        author=author,
        granted_at=now,
        expires_at=until,
        last_freeze=last_freeze_id,
        change=change,
    )
    return _build_waiver((await connection.execute(insert.returning(waivers))).mappings().one())


async def revoke_waiver(
    connection: Connection, waiver_id: int, author: str, now: float
) -> FreezeOverride | None:
    revoked = await connection.execute(
        waivers.update()
        .where(waivers.c.id == waiver_id, _is_waiver_active(now))
        .values(revoked_at=now, revoked_by=author)
        .returning(waivers)
    )
    row = revoked.mappings().first()
    return _build_waiver(row) if row else None


async def list_freezes(
    connection: Connection, now: float, scope: str | None, active: bool | None, before: int | None, limit: int
) -> tuple[list[Freeze], int]:
    rows, total = await _fetch_page(connection, freezes, _is_freeze_active(now), scope, active, before, limit)
    return [_build_freeze(row) for row in rows], total


async def list_waivers(
    connection: Connection, now: float, scope: str | None, active: bool | None, before: int | None, limit: int
) -> tuple[list[FreezeOverride], int]:
    rows, total = await _fetch_page(connection, waivers, _is_waiver_active(now), scope, active, before, limit)
    return [_build_waiver(row) for row in rows], total


async def _fetch_page(
    connection: Connection,
    table: Table,
    is_active: ColumnElement[bool],
    scope: str | None,
    active: bool | None,
    before: int | None,
    limit: int,
) -> tuple[list[Any], int]:
    """Return one page, newest first, and the total count."""
    conditions = [] if scope is None else [table.c.scope == scope]
    if active is not None:
        conditions.append(is_active if active else not_(is_active))
    total = await connection.scalar(select(func.count()).select_from(table).where(*conditions))
    if before is not None:
        conditions.append(table.c.id < before)
    rows = await connection.execute(select(table).where(*conditions).order_by(table.c.id.desc()).limit(limit))
    return list(rows.mappings()), total or 0


def _build_freeze(row: RowMapping) -> Freeze:
    return Freeze(
        id=row["id"],
        scope=row["scope"],
        kind=row["kind"],
        cause=row["cause"],
        reason=row["reason"],
        author=row["author"],
        started_at=row["started_at"],
        expires_at=row["expires_at"],
        ended_at=row["ended_at"],
        ended_by=row["ended_by"],
        end_reason=row["end_reason"],
    )


def _build_waiver(row: RowMapping) -> FreezeOverride:
    return FreezeOverride(
        id=row["id"],
        scope=row["scope"],
        kind=row["kind"],
        reason=row["reason"],
        author=row["author"],
        granted_at=row["granted_at"],
        expires_at=row["expires_at"],
        last_freeze=row["last_freeze"],
        change=row["change"],
        revoked_at=row["revoked_at"],
        revoked_by=row["revoked_by"],
    )
