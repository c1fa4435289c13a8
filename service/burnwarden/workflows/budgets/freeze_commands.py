"""Freeze and thaw commands of operators and runbooks. The cache is reloaded before a command returns."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from burnwarden.config.budgets import BudgetSettings
from burnwarden.domain.budgets.freezes import (
    Freeze,
    FreezeOverride,
    describe_freeze,
    get_drill_scope,
    get_scope_version,
    parse_change_id,
)
from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError, UnavailableError
from burnwarden.domain.units import HOUR, format_duration
from burnwarden.store import freezes
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.budgets.cache import BUDGETS_CHANNEL, PolicyCache

DEFAULT_EXCEPTION_SECONDS = HOUR
DEFAULT_THAW_SECONDS = 4 * HOUR


async def _check_scope_version(connection: Connection, scope: str, version: str, now: float) -> None:
    if not version:
        return
    active_freezes = await freezes.list_active_freezes(connection, now, scope=scope)
    waivers = [
        waiver for waiver in await freezes.list_active_waivers(connection, now) if waiver.scope == scope
    ]
    if version != get_scope_version(active_freezes, waivers):
        state = [
            *map(describe_freeze, active_freezes),
            *(f"{w.kind} by {w.author}: {w.reason}" for w in waivers),
        ]
        summary = "; ".join(state) or "not frozen"
        raise RejectedError(f"nothing was done, because {scope} has changed since you saw it: {summary}")


class FreezeCommands:
    def __init__(
        self,
        db: Database,
        settings: BudgetSettings,
        cache: PolicyCache,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db, self.settings, self._cache, self._clock = db, settings, cache, clock

    async def freeze_scope(
        self, scope: str, reason: str, author: str, duration_seconds: float | None = None, version: str = ""
    ) -> Freeze:
        self._cache.require_scope(scope)
        if duration_seconds is not None and duration_seconds <= 0:
            raise InvalidError("a freeze must last longer than 0s")
        now = self._clock()
        until = None if duration_seconds is None else now + duration_seconds

        async def write_freeze(connection: Connection) -> Freeze:
            # Repeating a freeze replaces it, so that it has its own expiry and no earlier waiver covers it.
            await freezes.acquire_write_lock(connection)
            await _check_scope_version(connection, scope, version, now)
            cause = reason[:200]
            await freezes.end_freezes(
                connection, scope=scope, kind="manual", cause=cause, reason="renewed", author=author, now=now
            )
            return await freezes.start_freeze(
                connection, scope, "manual", cause, reason=reason, author=author, now=now, expires_at=until
            )

        return await self._commit_change(write_freeze)

    async def thaw_scope(
        self, scope: str, reason: str, author: str, duration_seconds: float | None = None, version: str = ""
    ) -> None:
        """End the manual freezes of `scope`, and waive the others temporarily, since their causes remain."""
        self._cache.require_scope(scope)
        now = self._clock()
        until = now + self._resolve_duration(duration_seconds, DEFAULT_THAW_SECONDS)

        async def write_thaw(connection: Connection) -> None:
            await freezes.acquire_write_lock(connection)
            await _check_scope_version(connection, scope, version, now)
            await freezes.end_freezes(
                connection, scope=scope, kind="manual", reason=reason, author=author, now=now
            )
            if await freezes.list_active_freezes(connection, now, scope=scope):
                await freezes.grant_waiver(
                    connection, scope, "thaw", reason=reason, author=author, now=now, until=until
                )

        await self._commit_change(write_thaw)

    async def grant_exception(
        self,
        scope: str,
        reason: str,
        author: str,
        duration_seconds: float | None = None,
        change: str | None = None,
        version: str = "",
    ) -> FreezeOverride:
        """With `change`, the exception allows only the change that has this ID."""
        self._cache.require_scope(scope)
        change_id = "" if change is None else parse_change_id(change)
        now = self._clock()
        until = now + self._resolve_duration(duration_seconds, DEFAULT_EXCEPTION_SECONDS)

        async def write_exception(connection: Connection) -> FreezeOverride:
            await freezes.acquire_write_lock(connection)
            await _check_scope_version(connection, scope, version, now)
            return await freezes.grant_waiver(
                connection,
                scope,
                "exception",
                reason=reason,
                author=author,
                now=now,
                until=until,
                change=change_id,
            )

        return await self._commit_change(write_exception)

    async def revoke_waiver(self, waiver_id: int, author: str) -> FreezeOverride:
        if waiver := await self._commit_change(
            lambda connection: freezes.revoke_waiver(connection, waiver_id, author, self._clock())
        ):
            return waiver
        raise NotFoundError(
            f"no exception or thaw with the ID {waiver_id} is active; `burnwarden freezes` lists them"
        )

    async def freeze_for_incident(
        self, connection: Connection, scope: str, incident: int, reason: str, *, drill: bool
    ) -> None:
        """A drill's incident freezes a drill-only scope, whichever scope its alert names."""
        scope, now = get_drill_scope(scope) if drill else scope, self._clock()
        await freezes.start_freeze(
            connection, scope, "incident", str(incident), reason=reason, author="runbook", now=now
        )
        self._db.notify(connection, BUDGETS_CHANNEL)

    async def thaw_for_incident(self, incident: int, reason: str) -> list[Freeze]:
        cause_filter = {"kind": "incident", "cause": str(incident)}
        return await self._commit_change(
            lambda connection: freezes.end_freezes(
                connection, reason=reason, author="runbook", now=self._clock(), **cause_filter
            )
        )

    async def list_freezes(
        self, scope: str | None, active: bool | None, before: int | None, limit: int
    ) -> tuple[list[Freeze], int]:
        async with self._db.read() as connection:
            return await freezes.list_freezes(connection, self._clock(), scope, active, before, limit)

    async def list_waivers(
        self, scope: str | None, active: bool | None, before: int | None, limit: int
    ) -> tuple[list[FreezeOverride], int]:
        async with self._db.read() as connection:
            return await freezes.list_waivers(connection, self._clock(), scope, active, before, limit)

    def _resolve_duration(self, requested_seconds: float | None, default_seconds: float) -> float:
        max_seconds = self.settings.longest_waiver
        if requested_seconds is not None and not 0 < requested_seconds <= max_seconds:
            raise InvalidError(
                f"an exception or thaw must last more than 0s and at most {format_duration(max_seconds)} "
                f"(budgets.longest_waiver), not {format_duration(requested_seconds)}"
            )
        return requested_seconds or min(default_seconds, max_seconds)

    async def _commit_change[T](self, write: Callable[[Connection], Awaitable[T]]) -> T:
        async def write_and_notify(connection: Connection) -> T:
            self._db.notify(connection, BUDGETS_CHANNEL)
            return await write(connection)

        result = await self._db.write(write_and_notify)
        with suppress(UnavailableError):  # it is committed, so it must not be reported as failed
            await self._cache.load()
        return result
