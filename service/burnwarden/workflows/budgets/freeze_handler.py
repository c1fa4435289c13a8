"""Execute the freeze and thaw actions of runbooks."""

from functools import partial
from typing import override

from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.units import MINUTE
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.budgets.freeze_commands import FreezeCommands
from burnwarden.workflows.outbox.handler import ActionHandler, ActionResult, ClaimedAction

_PROMETHEUS_RETRY_SECONDS = 2.0
_REFIRE_DELAY_SECONDS = 15 * MINUTE


class FreezeHandler(ActionHandler):
    def __init__(self, commands: FreezeCommands, policy: PolicyCache, prometheus: Prometheus | None) -> None:
        self._commands = commands
        self._policy = policy
        self._prometheus = prometheus

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        action, incident = claimed.action, claimed.incident
        if action.kind == ActionKind.THAW:
            if postponement := await self._postpone_thaw_during_outage(claimed):
                return postponement
            await self._commands.thaw_for_incident(incident.id, action.reason)
            return ActionResult("done", f"this incident no longer freezes {action.scope}")
        if action.scope not in incident.frozen:
            return ActionResult("skipped", "the incident has closed")
        if not action.drill:
            try:
                self._policy.require_scope(action.scope)
            except NotFoundError as error:  # no gate queries an unknown scope, so its freeze has no effect
                return ActionResult("failed", str(error), failure=True)
        # Committed with the result, so that a worker that has lost its lease cannot freeze after the thaw.
        write = partial(
            self._commands.freeze_for_incident,
            scope=action.scope,
            incident=incident.id,
            reason=incident.title,
            drill=bool(action.drill),
        )
        return ActionResult("done", f"{action.scope} is frozen until this incident closes", write=write)

    async def _postpone_thaw_during_outage(self, claimed: ClaimedAction) -> ActionResult | None:
        """A Prometheus outage resolves every alert, and missing data must not end a freeze."""
        if self._prometheus is None or any(alert.overridden_by for alert in claimed.incident.alerts.values()):
            return None
        try:
            await self._prometheus.query("vector(1)")
        except ConnectorError as error:
            detail = f"its alerts may have ended only because {error}"
            return ActionResult("pending", detail, _PROMETHEUS_RETRY_SECONDS, failure=True)
        if claimed.row.failing_since is None:
            return None
        detail = "Prometheus is back; waiting for the alerts to fire again"
        return ActionResult("pending", detail, _REFIRE_DELAY_SECONDS)
