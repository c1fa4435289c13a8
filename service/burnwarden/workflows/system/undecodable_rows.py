"""Escalate each stored row that cannot be decoded, and close its incident once the row is repaired."""

import time
from functools import partial

import structlog

from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.incidents.undecodable import SUBJECT_PREFIX, build_report, build_subject, parse_subject
from burnwarden.domain.units import MINUTE
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents, outbox
from burnwarden.store.codec import NewerFormatError
from burnwarden.store.database import Database
from burnwarden.store.undecodable import RowKey, check_row, collect_rows, record_row
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

log = structlog.get_logger()
# During a rolling upgrade the newer replicas process newer documents, and this replica is about to stop.
ROLLING_UPGRADE_TIMEOUT_SECONDS = 10 * MINUTE


class UndecodableRowMonitor:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        *,
        upgrade_timeout: float = ROLLING_UPGRADE_TIMEOUT_SECONDS,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._upgrade_timeout = upgrade_timeout
        self._newer_format_since: float | None = None

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup("undecodable rows", self.escalate_rows, poll_seconds=1)
        supervisor.run_on_wakeup("repaired rows", self.close_repaired, poll_seconds=2)

    async def escalate_rows(self) -> None:
        row_keys = collect_rows()
        try:
            while row_keys:
                await self._incident_service.run_in_transaction(partial(self._escalate_row, row_keys[-1]))
                row_keys.pop()
        finally:
            for row_key in row_keys:
                record_row(row_key)

    async def close_repaired(self) -> None:
        async with self._db.read() as connection:
            names = await incidents.list_open_system_subjects(connection, SUBJECT_PREFIX)
            repaired = [
                name for name in names if not await check_row(connection, RowKey(*parse_subject(name)))
            ]
        for name in repaired:
            await self._incident_service.clear_system_incident(
                name, "The undecodable row has been repaired or deleted"
            )

    async def _escalate_row(self, row_key: RowKey, unit_of_work: UnitOfWork) -> None:
        connection, now = unit_of_work.connection, unit_of_work.context.now
        row = await check_row(connection, row_key)
        if row is None:
            return
        if row_key.table == "incidents":
            await incidents.postpone_timer(connection, int(row_key.key), now + MINUTE)
        if isinstance(row.error, NewerFormatError) and self._is_upgrade_in_progress():
            return
        if row_key.table == "actions":
            await outbox.fail_unfinished(connection, int(row_key.key), str(row.error), now)
        subject = build_subject(*row_key)
        if await _needs_report(unit_of_work, subject, is_active=row.is_active):
            log.error(
                "a stored row cannot be decoded", table=row_key.table, key=row_key.key, error=str(row.error)
            )
            await unit_of_work.apply_to_subjects(
                {subject: [build_report(*row_key, str(row.error), is_active=row.is_active)]}
            )

    def _is_upgrade_in_progress(self) -> bool:
        self._newer_format_since = self._newer_format_since or time.monotonic()
        return time.monotonic() - self._newer_format_since < self._upgrade_timeout


async def _needs_report(unit_of_work: UnitOfWork, subject: Subject, *, is_active: bool) -> bool:
    """An operator who closes the incident of an inactive row is not notified about that row again."""
    latest = (await incidents.load_latest(unit_of_work.connection, [subject.key])).get(subject.key)
    return latest is None or (is_active and latest.incident.closed_at is not None)
