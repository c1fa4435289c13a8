"""The live scenario: it injects faults into the fleet and prints how Burnwarden responds."""

import asyncio
import time
from collections.abc import Callable, Collection
from itertools import cycle

from burnwarden.app import Service
from burnwarden.demo import fleet
from burnwarden.demo.cluster import SimulatedCluster
from burnwarden.demo.fleet import Fault
from burnwarden.demo.jobs import JobQueue
from burnwarden.demo.monitoring import SimulatedMonitoring
from burnwarden.domain.budgets.freezes import describe_freeze

EventPrinter = Callable[[str, str], None]  # takes the event's source and its message
FLEET_SOURCE = "fleet"  # the source of simulated events; all other events are Burnwarden's actions
_SCRAPE_INTERVAL_SECONDS = 2.0


class Scenario:
    def __init__(
        self,
        service: Service,
        cluster: SimulatedCluster,
        monitoring: SimulatedMonitoring,
        queue: JobQueue,
        print_event: EventPrinter,
        speed: float,
    ) -> None:
        self._service, self._cluster, self._monitoring, self._queue = service, cluster, monitoring, queue
        self._print_event, self._speed = print_event, speed
        self._out = set(cluster.fleet.out)
        self._has_blocked_cordons = False
        self._frozen: set[str] = set()

    def start(self) -> None:
        supervisor = self._service.supervisor
        supervisor.spawn_task("demo scenario", self._run_scenario)
        supervisor.spawn_task("demo repair", self._lose_gpu)
        supervisor.run_on_wakeup(
            "demo scrape", self._scrape_and_schedule, poll_seconds=_SCRAPE_INTERVAL_SECONDS / self._speed
        )
        supervisor.run_on_wakeup("demo output", self._print_changes, poll_seconds=0.5)

    async def _run_scenario(self) -> None:
        await self._sleep_scaled(10)
        await self._overheat_gpu(fleet.HOT)
        await self._sleep_scaled(25)
        await self._fail_switch()
        for node in cycle(fleet.list_rack_nodes(13) + fleet.list_rack_nodes(15)):
            await self._sleep_scaled(300)
            if node not in self._cluster.fleet.out:
                await self._overheat_gpu(node)

    async def _lose_gpu(self) -> None:
        """The bundled runbook repairs this fault. The node has had no other, so it needs no approval."""
        await self._sleep_scaled(3)
        earlier_nodes = {fault.node for fault in self._cluster.faults}
        node = next(name for name in fleet.list_rack_nodes(15) if name not in earlier_nodes)
        fault = Fault(node, fleet.OFF_THE_BUS, time.time())
        await self._start_faults(f"GPU 3 of {node} falls off the bus (XID 79).", fault)
        while fault.ends_at is None:
            await self._sleep_scaled(1)
        await self._service.intake.ingest_alerts([fault.alert])

    async def _overheat_gpu(self, node: str) -> None:
        faults = await self._start_faults(f"GPU 3 of {node} overheats.", Fault(node, fleet.HEAT, time.time()))
        await self._sleep_scaled(15)
        for job in self._cluster.list_jobs_on([node]):
            self._cluster.end_job(job, "succeeded")
        await self._end_faults(
            f"The job on {node} ends and the GPU cools. It must now stay healthy for the soak period.", faults
        )

    async def _fail_switch(self) -> None:
        names, now = fleet.list_rack_nodes(fleet.FAILING_RACK), time.time()
        affected_jobs = self._cluster.list_jobs_on(names)
        message = f"The switch of rack-{fleet.FAILING_RACK} fails, and {len(names)} nodes lose their links."
        faults = await self._start_faults(
            message, *(Fault(node, fleet.LINK, now, links=fleet.GPUS) for node in names)
        )
        await self._sleep_scaled(15)
        self._print_event(FLEET_SOURCE, f"The {len(affected_jobs)} jobs on that rack time out.")
        for job in self._cluster.list_jobs_on(names):
            self._cluster.end_job(job, "failed", "NCCL timeout")
        await self._sleep_scaled(240)
        await self._end_faults(
            "The switch is replaced. After a hardware fault, a release needs your approval.", faults
        )

    async def _start_faults(self, message: str, *faults: Fault) -> Collection[Fault]:
        self._print_event(FLEET_SOURCE, message)
        self._cluster.faults += faults
        await self._service.intake.ingest_alerts([fault.alert for fault in faults])
        return faults

    async def _end_faults(self, message: str, faults: Collection[Fault]) -> None:
        self._print_event(FLEET_SOURCE, message)
        for fault in faults:
            fault.ends_at = time.time()
        await self._service.intake.ingest_alerts([fault.alert for fault in faults])

    async def _sleep_scaled(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self._speed)

    async def _scrape_and_schedule(self) -> None:
        service, cluster = self._service, self._cluster
        await service.intake.ingest_alerts(
            self._monitoring.scrape_and_evaluate(await service.drills.render_series())
        )
        terminations, cluster.terminations = cluster.terminations, []
        await service.jobs.recorder.record(terminations)
        unavailable_nodes, busy_slots = (
            cluster.fleet.out | cluster.list_faulty_nodes(),
            [job.slot for job in cluster.jobs],
        )
        for slot in fleet.build_slots():
            if slot not in busy_slots and unavailable_nodes.isdisjoint(slot.nodes):
                cluster.jobs.append(self._queue.start_job(slot, time.time(), unavailable_nodes))

    async def _print_changes(self) -> None:
        """Print changes read from the cluster and the policy, so that only real effects are reported."""
        previously_out, self._out = self._out, set(self._cluster.fleet.out)
        for kind, names, message in (
            ("cordon", self._out - previously_out, "out of service"),
            ("release", previously_out - self._out, "back in service"),
        ):
            # One line per node: unrelated changes can share a polling interval, and a count would hide them.
            for name in sorted(names):
                self._print_event(kind, f"{name} is {message}")
        had_blocked_cordons, self._has_blocked_cordons = (
            self._has_blocked_cordons,
            self._service.context_provider.controls.has_blocked_cordons,
        )
        if self._has_blocked_cordons and not had_blocked_cordons:
            self._print_event(
                "guard", "The guard has tripped: further cordons are blocked until there is capacity"
            )
        decisions = {
            decision.scope: decision
            for decision in self._service.budgets.policy.list_decisions()
            if not decision.changes_allowed
        }
        previously_frozen, self._frozen = self._frozen, set(decisions)
        for scope in sorted(self._frozen - previously_frozen):
            self._print_event(
                "freeze", f"{scope} may not change: {describe_freeze(decisions[scope].blocking[0])}"
            )
        for scope in sorted(previously_frozen - self._frozen):
            self._print_event("thaw", f"{scope} may change again")
