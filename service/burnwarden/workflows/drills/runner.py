"""Execute the hops of one drill run. Each result is committed, and only under the latest claim."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import structlog

from burnwarden.connectors.alertmanager import Alertmanager
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.drills import canaries, effects, runs, status
from burnwarden.domain.drills.runs import HopResult, Run
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import DrillCordonRequested
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.store import drills, outbox
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.drills.effect_hops import AdmissionProbe, EffectHops
from burnwarden.workflows.drills.monitoring_hops import MonitoringHops
from burnwarden.workflows.drills.run_incidents import RunIncidents
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

log = structlog.get_logger()
DRILLS_CHANNEL = "drills"  # notified when a run changes
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.05, 1.0

type HopChecks = Mapping[str, Callable[[], Awaitable[HopResult]]]  # by the hop's name in `runs.HOPS`


@dataclass(frozen=True, slots=True, kw_only=True)
class HopCheckFactory:
    """Binds the check of every hop to one run."""

    run_incidents: RunIncidents
    context_provider: DecisionContextProvider
    policy: PolicyCache
    backend: Backend | None
    prometheus: Prometheus | None
    alertmanagers: Sequence[Alertmanager]
    admission_probe: AdmissionProbe | None
    list_known_receivers: Callable[[], Awaitable[set[str]]]

    def build_checks(self, run: Run) -> HopChecks:
        monitoring = MonitoringHops(
            run, self.context_provider, self.prometheus, self.alertmanagers, self.list_known_receivers
        )
        effect_hops = EffectHops(
            run,
            self.run_incidents,
            self.context_provider,
            self.policy,
            self.backend,
            self.admission_probe,
            monitoring.is_alert_firing,
        )
        return monitoring.checks_by_hop | effect_hops.checks_by_hop


class DrillRunner:
    def __init__(
        self,
        run: Run,
        claim: int,
        hop_checks: HopChecks,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        run_incidents: RunIncidents,
    ) -> None:
        self.run, self.claim = run, claim
        self._hop_checks = hop_checks
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._run_incidents = run_incidents
        self._saved_json = b""

    async def execute_run(self) -> None:
        """Return when the run ends, or when another replica has claimed it."""
        run, poll_seconds = self.run, _MIN_POLL_SECONDS
        while True:
            try:
                if not await self.save_progress():
                    return
                if (hop := run.hop) is None:
                    log.info("drill", drill=run.drill, run=run.id, outcome=run.state, reason=run.reason)
                    return
                result = await self._check_hop(hop.name)
            except UnavailableError as error:
                log.warning("a drill waits for the database", drill=run.drill, error=str(error))
                runs.interrupt_run(run, "the database was unavailable", time.time())
                await asyncio.sleep(_MAX_POLL_SECONDS)
                continue
            runs.record_hop_result(run, result, time.time())
            poll_seconds = min(1.5 * poll_seconds, _MAX_POLL_SECONDS) if run.hop is hop else _MIN_POLL_SECONDS
            if run.hop is hop:
                await asyncio.sleep(poll_seconds)

    async def _check_hop(self, name: str) -> HopResult:
        try:
            if self.run.stopped_at is None and (reason := await self._find_yield_reason()):
                return HopResult("yielded", reason)
            return await self._hop_checks[name]()
        except ConnectorError as error:
            return HopResult("waiting", str(error), "`burnwarden doctor` checks the connections.")
        except UnavailableError:
            raise
        except Exception as error:  # the canary must be released after any error
            log.exception("a drill's hop crashed", drill=self.run.drill, hop=name)
            return HopResult("failed", f"internal error ({type(error).__name__})", "See Burnwarden's log.")

    async def _find_yield_reason(self) -> str:
        incident = await self._run_incidents.find_incident(self.run)
        async with self._db.read() as connection:
            storm = await drills.is_storm(
                connection, time.time() - self._context_provider.policy.storms.window
            )
        context = self._context_provider.build_context()
        return canaries.find_skip_reason(context, storm=storm) or canaries.find_abort_reason(
            self.run, incident, context
        )

    async def save_progress(self) -> bool:
        """Return false if another replica has claimed the run."""
        run = self.run
        if msgspec.json.encode(run) == self._saved_json:
            return True
        run_incidents = await self._run_incidents.list_incidents(run) if run.ended_at is not None else []
        requests_cordon = (
            run.kind in ("capacity", "repair")
            and not run.incident
            and run.hop is not None
            and run.hop.name == "cordon"
        )

        async def write_run(unit_of_work: UnitOfWork) -> Run | None:
            connection, saved = unit_of_work.connection, msgspec.structs.replace(run)
            if not await drills.save_run(connection, saved, self.claim):
                return None
            if requests_cordon:
                request = DrillCordonRequested(run.label, starts_repair=run.kind == "repair", task=run.task)
                decisions = await unit_of_work.apply_to_subjects(
                    {Subject(IncidentKind.NODE, run.subject): [request]}
                )
                saved.incident = decisions[-1].incident.id
                await drills.save_run(connection, saved, self.claim)
            if run.ended_at is not None:
                for incident in run_incidents:
                    for action in effects.list_obsolete_failures(
                        run, incident, await drills.list_attempts(connection, incident.id)
                    ):
                        await outbox.supersede_action(connection, action, "the drill is over")
                failures = await drills.record_run_result(connection, run)
                events = status.build_result_events(
                    run, failures, self._context_provider.settings.drills.page_after
                )
                await unit_of_work.apply_to_subjects({status.get_run_subject(run): events})
            unit_of_work.notify_channels(DRILLS_CHANNEL)
            return saved

        if (saved := await self._incident_service.run_in_transaction(write_run)) is None:
            return False
        run.incident, self._saved_json = saved.incident, msgspec.json.encode(saved)
        return True
