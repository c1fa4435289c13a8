"""Test alerts. They follow the path of real alerts, but cordon or freeze only with `for_real`."""

import secrets
from collections.abc import Mapping
from functools import partial

from msgspec import structs

from burnwarden.domain.alerts import Alert, compute_fingerprint
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.events import CloseCommand, Event
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import resolve_subject
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.store import incidents
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.intake.receiver import AlertReceiver

TEST_LABEL = "burnwarden_test"
_FOR_REAL_HINT = "`burnwarden explain` shows that safely, and --for-real (`for_real`) does it"


class TestAlertSender:
    def __init__(
        self, db: Database, context_provider: DecisionContextProvider, receiver: AlertReceiver
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._receiver = receiver

    def build_labels(self, overrides: Mapping[str, str]) -> dict[str, str]:
        """A random `TEST_LABEL` makes each test a new alert.

        Without a cluster or a destination nothing can be affected, so the default alert runs a node runbook.
        """
        labels = {"alertname": "BurnwardenTest", "severity": "warning"}
        has_cluster = self._context_provider.fleet is not None
        if not (overrides or has_cluster or self._context_provider.settings.destinations):
            labels = {
                "alertname": "GpuThermalHeadroomCritical",
                "severity": "critical",
                "node": "example-node",
            }
        return {**labels, TEST_LABEL: secrets.token_hex(4), **overrides}

    async def send_alert(
        self, labels: dict[str, str], actor: str, *, resolved: bool, for_real: bool
    ) -> Incident:
        context = self._context_provider.build_context()
        alert = Alert(
            fingerprint=compute_fingerprint(labels),
            labels=labels,
            annotations={"summary": f"a test alert, sent by {actor}"},
            starts_at=context.now,
            ends_at=context.now if resolved else None,
            listable=False,
        )
        subject, runbook = resolve_subject(alert, context), context.runbooks.match(labels)
        if not (resolved or for_real or self._context_provider.settings.dry_run):
            # An unknown node name also counts, because the node cache may contain it a moment later.
            if runbook.cordons and context.fleet is not None and subject.kind == IncidentKind.NODE:
                raise RejectedError(f"runbook {runbook.name} would cordon {subject.name}; {_FOR_REAL_HINT}")
            if any(step.do == StepKind.FREEZE for step in runbook.steps):
                raise RejectedError(f"runbook {runbook.name} can freeze deployments; {_FOR_REAL_HINT}")
        await self._receiver.commit_alert(alert)
        async with self._db.read() as connection:
            incidents_by_key = await incidents.load_latest(connection, [subject.key])
        if not incidents_by_key:
            raise RejectedError("the alert opened no incident")
        return incidents_by_key[subject.key].incident


async def end_dry_run_tests(incident_service: IncidentService) -> None:
    """End the test alerts of a dry run, whose steps an active replica would otherwise execute."""
    async for page in incident_service.iter_live_incidents():
        if incident_ids := [incident.id for incident in page if _has_dry_run_test(incident)]:
            await incident_service.run_in_transaction(partial(_end_tests, incident_ids))


def _has_dry_run_test(incident: Incident) -> bool:
    has_test_alert = any(TEST_LABEL in record.labels for record in incident.alerts.values())
    return incident.dry_run and incident.closed_at is None and has_test_alert


async def _end_tests(incident_ids: list[int], unit_of_work: UnitOfWork) -> None:
    unit_of_work.context.policy = structs.replace(unit_of_work.context.policy, dry_run=True)
    locked_incidents = filter(_has_dry_run_test, await unit_of_work.lock_incidents(incident_ids))
    await unit_of_work.apply_to_incidents(
        {incident.id: _build_end_events(incident, unit_of_work.context.now) for incident in locked_incidents}
    )


def _build_end_events(incident: Incident, now: float) -> list[Event]:
    events: list[Event] = [
        Alert(fingerprint=key, labels=record.labels, starts_at=record.starts_at, ends_at=now, listable=False)
        for key, record in incident.alerts.items()
        if TEST_LABEL in record.labels and record.ends_at is None
    ]
    is_cordoned = incident.cordon is not None and incident.cordon.phase in (
        CordonPhase.CORDONING,
        CordonPhase.CORDONED,
        CordonPhase.RELEASING,
    )
    # A hardware fault outlasts its alert, so resolving the alert would not close the incident.
    if not is_cordoned and all(TEST_LABEL in record.labels for record in incident.alerts.values()):
        return [CloseCommand(reason="the dry run is over, and it contains only test alerts"), *events]
    return events
