"""Build a run from a drill: its series, the alert that they should fire, and the expected effects."""

import secrets

from burnwarden.config.settings import Settings
from burnwarden.domain.drills import repairs
from burnwarden.domain.drills.definition import Drill
from burnwarden.domain.drills.runs import RUN_DEADLINE_SECONDS, Effect, Run, Signal, build_hops
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.slo import signals
from burnwarden.slo.burn import BURN_LABEL, build_tiers
from burnwarden.slo.model import Catalog

_TICKET_ONLY_ALERTS = ("GpuXidNeedsReview",)


class DrillPlanner:
    def __init__(self, settings: Settings, catalog: Catalog, *, has_fleet: bool) -> None:
        self._settings = settings
        self._slos = {slo.name: slo for slo in catalog.slos}
        self._has_fleet = has_fleet

    def find_unsupported_reason(self, drill: Drill) -> str:
        """Return why this installation can never run `drill`, or "" if it can."""
        if drill.kind == "repair" and self._has_fleet:
            return repairs.find_unsupported_reason(drill.task, self._settings.build_task_definitions())
        if self._settings.prometheus is None and drill.kind != "repair":
            return "no Prometheus is configured"
        if drill.kind != "burn":
            return "" if self._has_fleet else "no cluster is configured"
        if drill.slo not in self._slos:
            return f"the SLO {drill.slo} is not configured"
        return "" if self._list_burn_alerts(drill) else f"the SLO {drill.slo} has no burn alert"

    def list_expected_effects(self, drill: Drill) -> tuple[Effect, ...]:
        if drill.expect is not None:
            return drill.expect
        if drill.kind == "burn":
            return ("page", "freeze") if "page" in self._list_burn_alerts(drill) else ("ticket",)
        return ("ticket",) if drill.alert in _TICKET_ONLY_ALERTS else ("cordon",)

    def create_run(self, drill: Drill, actor: str, now: float) -> Run:
        # The label must be unguessable, and differ from any that Prometheus has from an earlier database.
        label = f"{drill.name}-{secrets.token_hex(6)}"
        return Run(drill=drill.name, kind=drill.kind, by=actor, label=label, started_at=now)

    def populate_run(self, run: Run, drill: Drill, subject: str) -> None:
        settings = self._settings.drills
        run.subject, run.expect = subject, self.list_expected_effects(drill)
        run.deadline = run.started_at + drill.deadlines.get("run", RUN_DEADLINE_SECONDS)
        run.hops = build_hops(drill.kind, run.expect, {k: float(v) for k, v in drill.deadlines.items()})
        if drill.kind == "repair":
            run.task = drill.task
            run.hops = [hop for hop in run.hops if drill.task or hop.name != "repair"]
            run.deadline += repairs.compute_max_seconds(drill.task, self._settings.build_task_definitions())
        run.destinations = None if settings.production else settings.destinations
        if drill.kind in ("capacity", "repair"):
            return
        if drill.kind == "burn":
            run.subject_label = "slo"
            run.alert = {
                "slo": subject,
                BURN_LABEL: "page" if "page" in self._list_burn_alerts(drill) else "ticket",
            }
        else:
            run.subject_label = drill.node_label if drill.series else "node"
            run.alert = {"alertname": drill.alert}
            run.is_bundled_gate = not drill.series
        for label, firing in ((run.label, True), (run.quiet_label, False)):
            for signal in self._build_signals(drill, subject, label, firing=firing):
                first = signal.before if firing or signal.before is not None else signal.value
                run.signals.append(
                    Signal(metric=signal.metric, labels=signal.labels, first=first, then=signal.value)
                )

    def _build_signals(self, drill: Drill, subject: str, label: str, *, firing: bool) -> list[signals.Signal]:
        if drill.kind == "burn":
            return signals.build_slo_signals(
                self._slos[subject], self._settings.slos.rules, label, firing=firing
            )
        if not drill.series:
            return signals.build_gate_signals(drill.alert, subject, label, firing=firing)
        drill_labels = {drill.node_label: subject, DRILL_LABEL: label}
        return [
            signals.Signal(s.metric, s.labels | drill_labels, s.firing if firing else s.below, s.before)
            for s in drill.series
        ]

    def _list_burn_alerts(self, drill: Drill) -> set[str]:
        return {tier.alert for tier in build_tiers(self._slos[drill.slo], self._settings.slos.rules)}
