"""Check that each ticket destination's project or repository exists. Nothing is written to it."""

from collections.abc import AsyncIterator, Iterable

from burnwarden.config.destinations import DestinationSettings
from burnwarden.connectors.destinations import create_destination
from burnwarden.connectors.destinations.base import Tracker
from burnwarden.connectors.errors import ConnectorError
from burnwarden.workflows.doctor.findings import Finding


async def check_trackers(destinations: Iterable[DestinationSettings]) -> AsyncIterator[Finding]:
    for settings in destinations:
        destination = create_destination(settings)
        try:
            if isinstance(destination, Tracker):
                await destination.verify_project()
                yield Finding("ok", settings.name, "its project exists and accepts tickets")
        except ConnectorError as error:
            suggested_fix = f"Check the project and the token of destination {settings.name}."
            yield Finding("failed", settings.name, str(error), suggested_fix)
        finally:
            await destination.close()
