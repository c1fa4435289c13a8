"""The incident read model on a real database."""

import pytest

from burnwarden.domain.errors import NotFoundError, RejectedError
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.store import tables, undecodable
from tests.workflows.jobs.harness import JobHarness


async def test_undecodable_incident_is_not_reported_as_missing(sqlite_url):
    harness = JobHarness(sqlite_url)
    try:
        await harness.db.migrate()
        event = SystemIncidentRaised(title="A problem", detail="", channel="ticket", severity="error")
        incident = await harness.incident_service.raise_system_incident("problem", event)
        await harness.db.write(
            lambda connection: connection.execute(tables.incidents.update().values(state=b"{"))
        )

        with pytest.raises(RejectedError, match=f"incident {incident.id} exists but cannot be decoded"):
            await harness.incident_queries.get_incident_detail(incident.id)
        with pytest.raises(NotFoundError):
            await harness.incident_queries.get_incident_detail(incident.id + 1)
    finally:
        undecodable.collect_rows()  # the record is process-wide, and would reach later tests
        await harness.db.close()
