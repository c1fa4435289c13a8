"""Applies acknowledgements from the pager to incidents."""

from enum import StrEnum

from burnwarden.config.destinations import PagerDutySettings
from burnwarden.connectors.destinations import pagerduty_webhooks
from burnwarden.connectors.destinations.pagerduty_webhooks import Acknowledgement
from burnwarden.domain.incidents.events import AcknowledgeCommand
from burnwarden.store import deliveries, incidents, pager_events
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.notifications.builder import build_notification_key


class PagerEventOutcome(StrEnum):
    ACKNOWLEDGED = "acknowledged"
    DUPLICATE = "duplicate"
    IGNORED = "ignored"


class PagerAcknowledgements:
    def __init__(self, incident_service: IncidentService, context_provider: DecisionContextProvider) -> None:
        self._incident_service = incident_service
        self._context_provider = context_provider

    def has_valid_signature(self, body: bytes, header: str) -> bool:
        secrets = (
            secret
            for destination in self._context_provider.settings.destinations
            if isinstance(destination, PagerDutySettings)
            for secret in destination.webhook_secrets
        )
        return pagerduty_webhooks.has_valid_signature(body, header, secrets)

    def parse_acknowledgement(self, body: bytes) -> Acknowledgement | None:
        return pagerduty_webhooks.parse_acknowledgement(body)

    async def apply_acknowledgement(self, acknowledgement: Acknowledgement) -> PagerEventOutcome:
        incident_id, cluster = acknowledgement.incident_id, self._context_provider.settings.cluster.value

        async def apply_command(unit_of_work: UnitOfWork) -> PagerEventOutcome:
            connection = unit_of_work.connection
            loaded = (await incidents.load_by_id(connection, [incident_id])).get(incident_id)
            # Another installation that pages the same service has incidents with the same IDs.
            if loaded is None or not any(
                build_notification_key(loaded.incident, topic, cluster) == acknowledgement.key
                for topic in await deliveries.list_topics(connection, incident_id)
            ):
                return PagerEventOutcome.IGNORED
            if not await pager_events.record_event(connection, acknowledgement.event_id, incident_id):
                return PagerEventOutcome.DUPLICATE
            command = AcknowledgeCommand(by=acknowledgement.actor, reason="in PagerDuty")
            await unit_of_work.apply_to_incidents({incident_id: [command]})
            return PagerEventOutcome.ACKNOWLEDGED

        return await self._incident_service.run_in_transaction(apply_command)
