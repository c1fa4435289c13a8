"""Apply changed configuration files while the service runs: load and validate all of them, then swap."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Gauge

from burnwarden.config.reload import (
    MONITORING_KEYS,
    LoadedFiles,
    SettingsSource,
    compute_file_digests,
    list_changed_keys,
    load_files,
)
from burnwarden.config.settings import Settings
from burnwarden.config.watched_files import WatchedFiles
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.audit import AuditEntry, AuditOutcome
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.model import SYSTEM
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.drills.service import DrillService
from burnwarden.workflows.incidents.context_provider import Configuration, DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.timers import IncidentTimers
from burnwarden.workflows.notifications.deliveries import Deliveries
from burnwarden.workflows.system.audit_log import AuditLog

log = structlog.get_logger()
_INCIDENT_NAME = "runbooks"  # a stored name, from when only runbooks were reloaded
_MAX_LOAD_ATTEMPTS = 3
_SETTLE_SECONDS = 0.5  # lets a program that is rewriting a file in place finish

# Validates the new settings, and returns the function that applies them.
type PrepareSwap = Callable[[Settings], Callable[[], None]]


@dataclass(frozen=True, slots=True)
class ReloadResult:
    error: str = ""  # why the files on disk were rejected; empty if they are in use
    changed_keys: list[str] = field(default_factory=list)
    restart_keys: list[str] = field(default_factory=list)


class ConfigurationReloader:
    def __init__(
        self,
        source: SettingsSource | None,
        *,
        context_provider: DecisionContextProvider,
        incident_service: IncidentService,
        supervisor: TaskSupervisor,
        timers: IncidentTimers,
        deliveries: Deliveries,
        budgets: BudgetService,
        drills: DrillService,
        prepare_tokens: PrepareSwap,
        prepare_monitoring: PrepareSwap,
        audit_log: AuditLog,
        registry: CollectorRegistry,
    ) -> None:
        """`source` is None if the settings came from no file or environment, as in the demo."""
        self._source = source
        self._context_provider = context_provider
        self._incident_service = incident_service
        self._supervisor = supervisor
        self._timers = timers
        self._deliveries = deliveries
        self._budgets = budgets
        self._drills = drills
        self._prepare_tokens = prepare_tokens
        self._prepare_monitoring = prepare_monitoring
        self._audit_log = audit_log
        self._reload_lock = asyncio.Lock()
        self._watched_files = source.startup_files if source else None  # None forces a reload
        self._file_digests = compute_file_digests(context_provider.settings)
        self._has_reported = False
        self._needs_reevaluation = False
        self.loaded_at = time.time()
        self.last_result = ReloadResult()
        self._register_gauges(registry)

    def start(self, scheduler: Scheduler) -> None:
        settings = self._context_provider.settings
        if self._source or settings.runbooks.dir:
            scheduler.schedule_periodic(
                "runbooks", settings.runbooks.reload_every, self.reload_if_changed, on_every_replica=True
            )

    async def reload_if_changed(self) -> None:
        """Parsing costs far more than hashing, so it is repeated only if a file has changed."""
        if self._watched_files is None or await asyncio.to_thread(self._watched_files.has_changed):
            await asyncio.sleep(_SETTLE_SECONDS)
            result_before = self.last_result
            result = await self._reload_files()
            if result.changed_keys or result.error not in ("", result_before.error):
                await self._record_reload("file", result)
        elif self.last_result.error or not self._has_reported:
            # The error is reported again, because a replica with valid files may have closed the incident.
            async with self._reload_lock:
                await self._report_status()

    async def reload_on_signal(self) -> None:
        await self._record_reload("signal", await self._reload_files())

    async def reload_on_request(self) -> ReloadResult:
        """Run in a task of its own, so that a cancelled request cannot interrupt the swap."""
        results: list[ReloadResult] = []

        async def reload_files() -> None:
            results.append(await self._reload_files())

        await asyncio.wait([self._supervisor.spawn_task("reload", reload_files)])
        if not results:
            raise UnavailableError("the reload did not finish and will be retried; the log has the cause")
        return results[0]

    async def _reload_files(self) -> ReloadResult:
        async with self._reload_lock:
            self._watched_files = None
            watched_files, loaded = await asyncio.to_thread(self._load_stable_files)
            result = ReloadResult(loaded) if isinstance(loaded, str) else await self._apply_files(loaded)
            if result.error and result.error != self.last_result.error:
                log.error(
                    "the configuration was not reloaded; the previous one stays in use", error=result.error
                )
            if result.restart_keys and result.restart_keys != self.last_result.restart_keys:
                log.warning("changed keys keep their values until a restart", keys=result.restart_keys)
            self.last_result = result
            await self._report_status()
            if self._needs_reevaluation:
                await self._budgets.refresh_policy()
                await self._timers.reevaluate_incidents()
                self._supervisor.spawn_task("budgets", self._budgets.evaluator.sync)
                self._needs_reevaluation = False
            self._watched_files = watched_files
            return result

    def _load_stable_files(self) -> tuple[WatchedFiles, LoadedFiles | str]:
        """Return the files or the error. Read again if a ConfigMap was swapped meanwhile."""
        for _ in range(_MAX_LOAD_ATTEMPTS):
            watched_files = WatchedFiles()
            try:
                with watched_files.record_reads():
                    loaded: LoadedFiles | str = load_files(
                        self._source, self._context_provider.settings, self._file_digests
                    )
            except (DocumentError, ValueError) as error:
                loaded = str(error)
            if not watched_files.has_changed():
                return watched_files, loaded
        return watched_files, "the files changed during each attempt to read them"

    async def _apply_files(self, loaded: LoadedFiles) -> ReloadResult:
        settings, changed_keys = loaded.settings, self._list_changes(loaded)
        if not changed_keys:
            return ReloadResult(restart_keys=loaded.restart_keys)
        try:
            swaps = [self._prepare_tokens(settings)]
            if MONITORING_KEYS.intersection(changed_keys):
                swaps.append(self._prepare_monitoring(settings))
            delivery_plan = await self._deliveries.prepare_plan(settings)
        except (OSError, ValueError, ConnectorError) as error:
            return ReloadResult(str(error))
        swaps.append(await self._drills.prepare_reload(settings, loaded.catalog, loaded.drills))
        # Nothing below awaits, so no decision sees a part of the old files and a part of the new ones.
        self._context_provider.replace_configuration(
            Configuration(settings, loaded.runbooks, delivery_plan.routes)
        )
        self._deliveries.apply_plan(delivery_plan)
        self._budgets.replace_catalog(loaded.catalog)
        for swap in swaps:
            swap()
        self._file_digests = loaded.file_digests
        self.loaded_at, self._needs_reevaluation = time.time(), True
        log.info("configuration reloaded", changed=changed_keys)
        return ReloadResult(changed_keys=changed_keys, restart_keys=loaded.restart_keys)

    def _list_changes(self, loaded: LoadedFiles) -> list[str]:
        has_changed_by_key = {
            "runbooks": _encode_runbooks(loaded.runbooks)
            != _encode_runbooks(self._context_provider.runbooks),
            "slos": loaded.catalog != self._budgets.catalog,
            "drills": loaded.drills != self._drills.drills,
            "destinations": self._deliveries.has_changed_certificates(),
            **{key: loaded.file_digests[key] != self._file_digests[key] for key in MONITORING_KEYS},
        }
        changed_keys = list_changed_keys(self._context_provider.settings, loaded.settings)
        return sorted(
            {*changed_keys, *(key for key, has_changed in has_changed_by_key.items() if has_changed)}
        )

    def _register_gauges(self, registry: CollectorRegistry) -> None:
        def add_gauge(name: str, description: str, get_value: Callable[[], float]) -> None:
            Gauge(f"burnwarden_{name}", description, registry=registry).set_function(get_value)

        for name in ("config_last_reload_successful", "runbooks_reload_ok"):
            add_gauge(name, "Whether the last reload succeeded", lambda: not self.last_result.error)
        add_gauge(
            "config_loaded_timestamp_seconds", "When the configuration last changed", lambda: self.loaded_at
        )
        add_gauge(
            "config_restart_required",
            "Whether a changed key waits for a restart",
            lambda: bool(self.last_result.restart_keys),
        )

    async def _report_status(self) -> None:
        if error := self.last_result.error:
            title = "A configuration file is invalid, so the previous configuration stays in use"
            event = SystemIncidentRaised(title=title, detail=error, channel="ticket")
            await self._incident_service.raise_system_incident(_INCIDENT_NAME, event)
        else:
            await self._incident_service.clear_system_incident(
                _INCIDENT_NAME, "The configuration loads again"
            )
        self._has_reported = True

    async def _record_reload(self, interface: str, result: ReloadResult) -> None:
        create_entry = partial(
            AuditEntry, at=time.time(), actor=SYSTEM, interface=interface, request="reload"
        )
        await self._audit_log.finish_entry(
            create_entry(outcome=AuditOutcome.REFUSED, detail=result.error)
            if result.error
            else create_entry(parameters={"changed": ",".join(result.changed_keys)})
        )


def _encode_runbooks(runbooks: RunbookSet) -> bytes:
    return msgspec.json.encode(runbooks.runbooks, enc_hook=str)
