"""Write the simulated history to an empty database, and apply its final state to the cluster."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from random import Random

from msgspec import structs

from burnwarden.app import Service
from burnwarden.demo import fleet, jobs, simulated_history
from burnwarden.demo.cluster import CordonInterval, SimulatedCluster
from burnwarden.demo.destinations import format_reference
from burnwarden.demo.ledger import SimulatedLedgerSource
from burnwarden.demo.simulated_drills import generate_drill_runs
from burnwarden.domain.budgets.ledger import INTERVAL_SECONDS, Grid, floor_to
from burnwarden.domain.budgets.status import Budget, Concern
from burnwarden.domain.drills import status
from burnwarden.domain.drills.runs import Run
from burnwarden.domain.incidents import releases
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.model import Outage
from burnwarden.domain.units import DAY, HOUR, MINUTE
from burnwarden.simulation.replay.playback import Setup
from burnwarden.slo.model import Slo
from burnwarden.store import budget_ledger, deliveries, drills, freezes, incidents, inventory, outbox
from burnwarden.store.database import Connection
from burnwarden.workflows.budgets.evaluator import BudgetEvaluator
from burnwarden.workflows.budgets.sources import Source
from burnwarden.workflows.drills.planner import DrillPlanner
from burnwarden.workflows.jobs.ledger_source import JobSource

_WINDOW_SECONDS = 28 * DAY


class HistorySeeder:
    def __init__(self, service: Service, cluster: SimulatedCluster, queue: jobs.JobQueue, now: float) -> None:
        self._service, self._cluster, self._queue, self._now = service, cluster, queue, now
        self._db, self._settings = service.db, service.context_provider.settings
        self._since = now - simulated_history.DURATION_SECONDS
        self._rng = Random(7)
        context_provider = service.context_provider
        # The simulated operator made the past repairs, so the history has no task runs.
        setup = Setup(
            policy=structs.replace(self._settings, tasks=()),
            runbooks=context_provider.runbooks,
            routes=context_provider.routes.all,
        )
        self._history = simulated_history.SimulatedHistory(setup, now, self._rng)

    async def seed_database(self) -> None:
        service, cluster = self._service, self._cluster
        cluster.faults = simulated_history.generate_faults(self._now, self._rng)
        planner = DrillPlanner(self._settings, service.budgets.catalog, has_fleet=True)
        runs = generate_drill_runs(service.drills.drills.values(), planner, self._now, Random(7))
        await self._db.migrate()
        await self._db.write(partial(self._write_drills, runs=runs))
        self._history.simulate_faults(cluster.faults)
        await self._db.write(self._write_incidents)
        await self._db.write(self._write_actions)
        self._apply_to_cluster()
        await self._write_jobs()
        await self._write_budgets()

    async def _write_drills(self, connection: Connection, runs: Sequence[Run]) -> None:
        await drills.register_drills(connection, self._service.drills.drills, self._since)
        for run in runs:
            await drills.insert_run(connection, run, 0)
            failures = await drills.record_run_result(connection, run)
            for event in status.build_result_events(run, failures, self._settings.drills.page_after):
                self._history.schedule_callback(
                    run.ended_at or 0, partial(self._history.send, status.get_run_subject(run), event)
                )

    async def _write_incidents(self, connection: Connection) -> None:
        """Write the incidents one at a time and in order, so that each gets its simulated id."""
        history = self._history
        for incident_id, incident in history.incidents.items():
            decision = Decision(incident, history.context)
            decision.entries, *later_batches = history.entry_batches[incident_id]
            decision.periods = {
                key[1]: period for key, period in history.periods.items() if key[0] == incident_id
            }
            decision.superseded = history.latest[incident.key] is not incident
            await incidents.save_decisions(connection, [(decision, None)])
            await incidents.add_timeline_entries(
                connection, [(incident_id, line) for lines in later_batches for line in lines]
            )
        pool = self._settings.nodes.pool_label
        machines = (
            inventory.Machine(node.uid, node.name, node.labels[pool], node.gpus, self._since)
            for node in fleet.build_nodes()
        )
        await inventory.save_machines(connection, machines)

    async def _write_actions(self, connection: Connection) -> None:
        batches, updates = defaultdict(list), []
        for action_id, (timestamp, incident, action, folded) in enumerate(self._history.recorded_actions, 1):
            batches[timestamp].append((incident.id, action))
            is_still_required = action.kind == "verify" and releases.get_current_verification(
                incident, action
            )
            if not (action.skipped or is_still_required):
                state: outbox.State = "folded" if folded else "done"
                updates.append(outbox.ActionUpdate(action_id, state, timestamp, timestamp + 0.3, 0, None, ""))
        for timestamp, planned in batches.items():
            await outbox.enqueue_actions(connection, planned, timestamp)
        await outbox.apply_updates(connection, updates)
        delivery_records = [
            deliveries.DeliveryRecord(
                i.id,
                outbox.get_destination_queue(a.destination),
                a.topic,
                timestamp,
                False,
                not i.live,
                format_reference(i.id),
            )
            for timestamp, i, a, _ in self._history.openings
        ]
        await deliveries.save_records(connection, delivery_records)

    def _apply_to_cluster(self) -> None:
        cluster, history = self._cluster, self._history
        assert history.context.fleet is not None
        for name in history.context.fleet.out:
            cluster.fleet.put(history.context.fleet.nodes[name])
        cluster.cordon_intervals = [
            CordonInterval(history.incidents[incident_id].subject, period.started_at, period.ended_at)
            for (incident_id, _), period in history.periods.items()
            if isinstance(period, Outage) and period.started_at
        ]

    async def _write_jobs(self) -> None:
        cluster, terminations = self._cluster, []
        outages = [
            (interval.node, interval.starts_at, interval.ends_at or math.inf)
            for interval in cluster.cordon_intervals
        ]
        for slot in fleet.build_slots():
            ended, running = self._queue.simulate_slot(slot, cluster.faults, outages, self._since, self._now)
            terminations += ended
            cluster.jobs.append(running)
        allowed_failure_ratio = 1 - self._service.budgets.evaluator.slos["job-success"].target
        jobs.add_failures_near_budget(
            terminations, self._now - _WINDOW_SECONDS, self._now, allowed_failure_ratio, self._rng
        )
        await self._service.jobs.recorder.record(
            sorted(terminations, key=lambda termination: termination.ended_at)
        )

    async def _write_budgets(self) -> None:
        """Run the real evaluator at the times when the fabric's budget freezes and thaws."""
        slos, now = self._service.budgets.evaluator.slos, self._now
        sources: dict[str, Source] = {
            "prometheus": SimulatedLedgerSource(self._cluster),
            "jobs": JobSource(self._db, 0),
        }
        first, second = (now - days * DAY for _, days in simulated_history.SWITCH_FAILURES)
        await self._db.write(partial(_write_manual_freeze, timestamp=now - 38.5 * DAY))
        for timestamp in (
            floor_to(second + 7 * HOUR, HOUR),
            floor_to(first + _WINDOW_SECONDS + 7 * HOUR, HOUR),
        ):
            await self._fill_ledger(slos["fabric-health"], sources["prometheus"], HOUR, timestamp)
            evaluator = BudgetEvaluator(
                self._db, self._settings.budgets, (), {}, _ignore_concern, partial(float, timestamp)
            )
            await evaluator.evaluate(slos["fabric-health"], "")
        await self._db.write(partial(_write_manual_freeze, timestamp=now - 11.4 * DAY))
        for slo in slos.values():
            await self._fill_ledger(slo, sources[slo.ledger], HOUR, floor_to(now - DAY, HOUR))
            await self._fill_ledger(
                slo, sources[slo.ledger], INTERVAL_SECONDS, floor_to(now - MINUTE, INTERVAL_SECONDS)
            )
            await self._service.budgets.evaluator.evaluate(slo, "")

    async def _fill_ledger(self, slo: Slo, source: Source, step: float, until: float) -> None:
        start = floor_to(self._since, HOUR)
        ledger = await self._db.write(
            lambda connection: budget_ledger.create_ledger(connection, slo.name, slo.definition, start)
        )
        grid = Grid(ledger.synced_until, step, round((until - ledger.synced_until) / step))
        counts = await source.count(slo, grid, None)
        await self._db.write(
            lambda connection: budget_ledger.record_counts(connection, ledger, counts, synced_until=until)
        )


async def _write_manual_freeze(connection: Connection, timestamp: float) -> None:
    scope, reason = "training-platform", "The checkpoint store is being migrated"
    await freezes.start_freeze(
        connection, scope, "manual", reason, reason=reason, author=simulated_history.ONCALL, now=timestamp
    )
    await freezes.end_freezes(
        connection,
        scope=scope,
        reason="It is done",
        author=simulated_history.ONCALL,
        now=timestamp + 9 * HOUR,
    )


async def _ignore_concern(budget: Budget, concern: Concern, wanted: bool) -> None:
    """Do nothing, because the history's incidents are already written."""
