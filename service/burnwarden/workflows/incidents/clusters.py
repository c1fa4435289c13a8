"""Record the cluster names that alerts and series carry, and page if there are two."""

from collections.abc import Iterable, Mapping

from burnwarden.domain.incidents import clusters
from burnwarden.domain.incidents.context import CLUSTER_NAME_LIMIT, FleetControls
from burnwarden.domain.incidents.events import SystemIncidentCleared
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import CONTROLS_CHANNEL, UnitOfWork


class ClusterNameRecorder:
    def __init__(self, incident_service: IncidentService, context_provider: DecisionContextProvider) -> None:
        self._incident_service = incident_service
        self._context_provider = context_provider

    async def record_names(self, label_sets: Iterable[Mapping[str, str]]) -> None:
        """Uses the database only for a new name, which occurs twice at most."""
        if not (new_names := clusters.find_new_names(label_sets, self._context_provider.build_context())):
            return

        async def add_names(unit_of_work: UnitOfWork) -> FleetControls:
            controls = unit_of_work.context.controls = await CONTROLS.lock(unit_of_work.connection)
            names = dict.fromkeys([*controls.cluster_names, *new_names])
            controls.cluster_names = list(names)[:CLUSTER_NAME_LIMIT]
            await CONTROLS.write(unit_of_work.connection, controls)
            unit_of_work.notify_channels(CONTROLS_CHANNEL)
            await _update_incident(unit_of_work)
            return controls

        self._context_provider.controls = await self._incident_service.run_in_transaction(
            add_names, read_controls=False
        )

    async def update_ambiguity_incident(self) -> None:
        """At startup: close the incident if `cluster.value` is now set, and otherwise keep it open."""
        if len(self._context_provider.controls.cluster_names) >= CLUSTER_NAME_LIMIT:
            await self._incident_service.run_in_transaction(_update_incident)


async def _update_incident(unit_of_work: UnitOfWork) -> None:
    context = unit_of_work.context
    if context.is_cluster_ambiguous:
        await unit_of_work.apply_to_subjects(
            {clusters.AMBIGUITY_SUBJECT: [clusters.build_ambiguity_report(context)]}
        )
    elif name := context.policy.cluster.value:
        await unit_of_work.apply_to_subjects(
            {clusters.AMBIGUITY_SUBJECT: [SystemIncidentCleared(f"cluster.value is set to {name}")]}
        )
