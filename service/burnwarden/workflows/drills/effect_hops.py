"""The checks of the hops that are observed in the incident, the cluster and the freeze policy."""

from collections.abc import Awaitable, Callable
from functools import partial

from burnwarden.connectors.backend import Backend
from burnwarden.domain.drills import canaries, effects, repairs
from burnwarden.domain.drills.effects import Attempt
from burnwarden.domain.drills.runs import SCOPE, HopResult, Run
from burnwarden.domain.incidents.enums import ActionKind, CordonPhase
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.repairs.model import RepairStage
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.drills.run_incidents import RunIncidents
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

type AdmissionProbe = Callable[[], Awaitable[str]]  # returns "allowed", "frozen" or "absent"

_CORDON_PERMISSION_FIX = (
    "Let Burnwarden patch nodes (on Slurm, update them); `burnwarden doctor` checks that."
)
_SEE_ACTIONS_FIX = "See `burnwarden actions`."


class EffectHops:
    def __init__(
        self,
        run: Run,
        run_incidents: RunIncidents,
        context_provider: DecisionContextProvider,
        policy: PolicyCache,
        backend: Backend | None,
        admission_probe: AdmissionProbe | None,
        is_alert_firing: Callable[[], Awaitable[bool]],
    ) -> None:
        self._run = run
        self._run_incidents = run_incidents
        self._context_provider = context_provider
        self._policy = policy
        self._backend = backend
        self._admission_probe = admission_probe
        self._is_alert_firing = is_alert_firing
        self.checks_by_hop: dict[str, Callable[[], Awaitable[HopResult]]] = {
            "delivery": self._check_delivery,
            "runbook": self._check_runbook,
            "cordon": self._check_cordon,
            "drain": self._check_drain,
            "logs": partial(self._check_task, RepairStage.COLLECT_LOGS),
            "repair": partial(self._check_task, RepairStage.REPAIR),
            "load-test": partial(self._check_task, RepairStage.LOAD_TEST),
            "health": self._check_health,
            "notification": self._check_notification,
            "freeze": self._check_freeze,
            "admission": self._check_admission,
            "release": self._check_release,
            "thaw": self._check_thaw,
            "readmission": self._check_readmission,
            "resolution": self._check_resolution,
            "cleanup": self._check_cleanup,
        }

    async def _check_delivery(self) -> HopResult:
        for incident in await self._run_incidents.list_incidents(self._run):
            if effects.find_run_alert(self._run, incident):
                self._run.incident = incident.id
                return HopResult("passed", f"incident {incident.id}")
        suggested_fix = (
            "Check the address and token of Burnwarden's receiver. Alertmanager's log has the cause."
        )
        return HopResult("waiting", "no webhook has delivered the alert", suggested_fix)

    async def _check_runbook(self) -> HopResult:
        return effects.check_runbook(
            self._run, await self._get_incident(), self._context_provider.build_context()
        )

    async def _check_cordon(self) -> HopResult:
        incident = await self._run_incidents.find_incident(self._run)
        if incident and incident.cordon and incident.cordon.phase == CordonPhase.CORDONED:
            node = await self._read_canary()
            if node and node.cordoned and node.owner == incident.id:
                return HopResult("passed", f"{node.name}, marked as incident {incident.id}'s")
        failure = effects.find_action_failure(
            await self._list_attempts(), ActionKind.CORDON, _CORDON_PERMISSION_FIX
        )
        return failure or HopResult("waiting", f"{self._run.subject} is not cordoned", _CORDON_PERMISSION_FIX)

    async def _check_drain(self) -> HopResult:
        return repairs.check_drain(await self._get_incident())

    async def _check_task(self, stage: RepairStage) -> HopResult:
        return repairs.check_task(await self._get_incident(), stage, self._context_provider.build_context())

    async def _check_health(self) -> HopResult:
        return repairs.check_health(await self._get_incident(), self._context_provider.build_context())

    async def _check_notification(self) -> HopResult:
        return effects.check_notification(self._run, await self._list_attempts())

    async def _check_freeze(self) -> HopResult:
        is_frozen_by_run, changes_allowed = await self._read_scope_state()
        if is_frozen_by_run and not changes_allowed:
            return HopResult("passed", f"the scope {SCOPE} is frozen")
        if is_frozen_by_run:
            return HopResult("yielded", f"an exception or a thaw allows changes to the scope {SCOPE}")
        failure = effects.find_action_failure(
            await self._list_attempts(), ActionKind.FREEZE, _SEE_ACTIONS_FIX
        )
        suggested_fix = "Check the `when` of the runbook's freeze step."
        return failure or HopResult("waiting", f"the scope {SCOPE} is not frozen", suggested_fix)

    async def _check_admission(self) -> HopResult:
        probe = self._context_provider.settings.drills.admission_probe
        if (probe_result := await self._probe_admission()) == "absent":
            return HopResult("skipped", "no admission probe is installed")
        if probe_result == "frozen":
            return HopResult("passed", f"a dry-run change to {probe} is refused")
        suggested_fix = (
            "Check that the admission policy is installed, and that Burnwarden may write its ConfigMap."
        )
        return HopResult("waiting", f"a dry-run change to {probe} is allowed", suggested_fix)

    async def _check_release(self) -> HopResult:
        run = self._run
        run_incidents = await self._run_incidents.end_effects(run)
        suggested_fix = f"{_CORDON_PERMISSION_FIX} Then retry the uncordon: {_SEE_ACTIONS_FIX}"
        for cordon in (incident.cordon for incident in run_incidents if incident.cordon):
            if cordon.drill != run.label:
                return HopResult("yielded", canaries.describe_retained_cordon(run))
            failure = effects.find_action_failure(
                await self._list_attempts(run_incidents), ActionKind.UNCORDON, suggested_fix
            )
            return failure or HopResult("waiting", f"{run.subject} is still cordoned", suggested_fix)
        if not any(
            attempt.action.kind == ActionKind.CORDON and attempt.state == "done"
            for attempt in await self._list_attempts(run_incidents)
        ):
            return HopResult("passed", f"{run.subject} was never cordoned")
        if (node := await self._read_canary()) is None or not node.cordoned:
            return HopResult("passed", f"{run.subject} is in service")
        if node.owner in {incident.id for incident in run_incidents}:
            return HopResult("waiting", f"{run.subject} is still cordoned", suggested_fix)
        return HopResult("yielded", canaries.describe_retained_cordon(run))

    async def _check_thaw(self) -> HopResult:
        run_incidents = await self._run_incidents.end_effects(self._run)
        attempts = await self._list_attempts(run_incidents)
        if any(incident.frozen and incident.drill != self._run.label for incident in run_incidents):
            return HopResult("yielded", f"a real alert keeps the incident open, and the scope {SCOPE} frozen")
        is_frozen_by_run, changes_allowed = await self._read_scope_state(
            *(incident.id for incident in run_incidents)
        )
        unfinished = any(
            attempt.action.kind in (ActionKind.FREEZE, ActionKind.THAW) and not attempt.finished
            for attempt in attempts
        )
        if is_frozen_by_run or unfinished:
            failure = effects.find_action_failure(attempts, ActionKind.THAW, _SEE_ACTIONS_FIX)
            return failure or HopResult("waiting", f"the scope {SCOPE} is still frozen", _SEE_ACTIONS_FIX)
        return HopResult(
            "passed", f"the scope {SCOPE} {'may change' if changes_allowed else 'has only other freezes'}"
        )

    async def _check_readmission(self) -> HopResult:
        if not self._run.has_passed("admission"):
            return HopResult("skipped", "no admission probe is installed")
        if await self._probe_admission() == "allowed":
            return HopResult("passed", "the same change is allowed")
        if not (await self._read_scope_state())[1]:
            return HopResult("skipped", f"another freeze applies to the scope {SCOPE}")
        return HopResult(
            "waiting", "the change is still refused", "Check that Burnwarden may write its ConfigMap."
        )

    async def _check_resolution(self) -> HopResult:
        run = self._run
        run_incidents = await self._run_incidents.end_effects(run)
        if await self._is_alert_firing():
            suggested_fix = "Check the rule's `keep_firing_for`, and that it does not look far back."
            return HopResult("waiting", "the alert still fires, although its series are gone", suggested_fix)
        records = (record for incident in run_incidents for record in incident.alerts.values())
        if any(record.drill == run.label and record.ended_at is None for record in records):
            suggested_fix = "Set `send_resolved: true` on Burnwarden's receiver."
            return HopResult("waiting", "Alertmanager has not sent the alert's resolution", suggested_fix)
        return HopResult("passed", "the alert has ended")

    async def _check_cleanup(self) -> HopResult:
        run_incidents = await self._run_incidents.end_effects(self._run)
        if any(effects.has_open_effects(self._run, incident) for incident in run_incidents):
            return HopResult("waiting", "its incident is being closed", _SEE_ACTIONS_FIX)
        return effects.check_cleanup(self._run, await self._list_attempts(run_incidents))

    async def _get_incident(self) -> Incident:
        incident = await self._run_incidents.find_incident(self._run)
        assert incident is not None
        return incident

    async def _list_attempts(self, run_incidents: list[Incident] | None = None) -> list[Attempt]:
        """Return the actions of `run_incidents`, or by default those of `run.incident`."""
        ids = (
            [self._run.incident or 0]
            if run_incidents is None
            else [incident.id for incident in run_incidents]
        )
        return await self._run_incidents.list_attempts(ids)

    async def _read_canary(self) -> Node | None:
        """Read the node from the cluster, bypassing the cache."""
        return await self._backend.refresh(self._run.subject) if self._backend else None

    async def _read_scope_state(self, *other_incident_ids: int) -> tuple[bool, bool]:
        """Return whether the run has frozen the drill scope, and whether the policy allows changes to it."""
        policy = self._policy
        await policy.load()
        causes = {str(incident_id) for incident_id in (self._run.incident, *other_incident_ids)}
        is_frozen_by_run = any(
            freeze.scope == SCOPE and freeze.kind == "incident" and freeze.cause in causes
            for freeze in policy.freezes
        )
        return is_frozen_by_run, policy.get_decision(SCOPE).changes_allowed

    async def _probe_admission(self) -> str:
        return await self._admission_probe() if self._admission_probe else "absent"
