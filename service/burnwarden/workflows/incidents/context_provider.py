"""The in-memory inputs of every decision: the configuration, and the state of the fleet."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from burnwarden.config.settings import Settings
from burnwarden.domain.incidents.context import DecisionContext, DrillRun, FleetControls, NotificationRoutes
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.policy import Policy
from burnwarden.domain.runbooks.model import BudgetState, RunbookSet


@dataclass(frozen=True, slots=True)
class Configuration:
    """A consistent snapshot of the configuration files. A reload replaces it as a whole."""

    settings: Settings
    runbooks: RunbookSet
    routes: NotificationRoutes


class DecisionContextProvider:
    """Read the properties at each use: a copy that is kept misses the next reload."""

    def __init__(
        self,
        configuration: Configuration,
        fleet: Fleet | None,
        *,
        can_verify: bool,
        drill_runs: Mapping[str, DrillRun] | None = None,
    ) -> None:
        """`fleet` is None if no cluster is configured. `can_verify` is whether Prometheus is configured.

        `drill_runs` is a live view of the recent drill runs, by the value of their alert label.
        """
        self.fleet = fleet
        self.controls = FleetControls()  # up to a second old; a transaction can read the stored controls
        self.budget_states: dict[str, BudgetState] = {}  # by SLO or scope, for runbook conditions
        self.drill_runs: Mapping[str, DrillRun] = {} if drill_runs is None else drill_runs
        self._can_verify = can_verify
        self._is_standby = False
        self.replace_configuration(configuration)

    @property
    def configuration(self) -> Configuration:
        return self._configuration

    @property
    def settings(self) -> Settings:
        return self._configuration.settings

    @property
    def runbooks(self) -> RunbookSet:
        return self._configuration.runbooks

    @property
    def routes(self) -> NotificationRoutes:
        return self._configuration.routes

    @property
    def is_standby(self) -> bool:
        """Whether this dry-run replica leaves all actions to an active replica."""
        return self._is_standby

    @property
    def policy(self) -> Policy:
        """The settings that decisions use. On standby, `dry_run` is false, as on the active replica."""
        return self._active_policy if self._is_standby else self._configuration.settings

    def replace_configuration(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._active_policy = structs.replace(configuration.settings, dry_run=False)
        self._task_definitions = configuration.settings.build_task_definitions()

    def replace_runbooks(self, runbooks: RunbookSet) -> None:
        self.replace_configuration(replace(self._configuration, runbooks=runbooks))

    def set_standby(self, is_standby: bool) -> None:
        self._is_standby = is_standby

    def build_context(self, controls: FleetControls | None = None) -> DecisionContext:
        """`controls` overrides the cached fleet controls."""
        configuration = self._configuration
        return DecisionContext(
            now=time.time(),
            policy=self.policy,
            runbooks=configuration.runbooks,
            routes=configuration.routes,
            fleet=self.fleet,
            controls=controls or self.controls,
            can_verify=self._can_verify,
            budgets=self.budget_states,
            drills=self.drill_runs,
            tasks=self._task_definitions,
        )
