"""The interface between an outbox worker and the code that executes one queue's actions."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from burnwarden.domain.incidents.enums import ResultState
from burnwarden.domain.incidents.events import ActionFinished, ActionStalled, Event
from burnwarden.domain.incidents.model import Action, Incident
from burnwarden.domain.nodes.fleet import Node
from burnwarden.runtime.priority import PriorityGate
from burnwarden.store import outbox
from burnwarden.store.database import Connection
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.outbox.retry import RetryPolicy


@dataclass(frozen=True, slots=True)
class QueueOptions:
    name: str
    concurrency: int = 8
    max_lease_seconds: float = inf  # caps `outbox.lease`
    waits_for: PriorityGate | None = None  # each batch waits until this gate is idle
    locks_controls: bool = False  # each batch locks the fleet controls, which serializes it across replicas
    extra_channels: Sequence[str] = ()  # wake-up channels besides the queue's own
    previous_names: Sequence[str] = ()  # queues whose actions the handler moves to this one


@dataclass(slots=True)
class ClaimedAction:
    """A leased action, with its incident and node as they were in the claim's transaction."""

    row: outbox.ActionRecord
    incident: Incident
    node: Node | None
    paused: bool

    @property
    def action(self) -> Action:
        return self.row.action


@dataclass(slots=True)
class ActionResult:
    state: Literal["done", "skipped", "failed", "pending"]
    detail: str = ""
    delay: float = 0.0  # seconds until the next attempt, if the state is pending
    events: Sequence[Event] = ()  # applied to the action's incident
    owns_cordon: bool = False  # the node has Burnwarden's cordon after this attempt
    failure: bool = False  # counts towards backoff, escalation and `give_up_after`
    is_rejected: bool = False  # pending after a permanent error: escalated without delay
    write: Callable[[Connection], Awaitable[object]] | None = None  # runs in the result's transaction


@dataclass(frozen=True, slots=True)
class FinishedAttempt:
    claimed: ClaimedAction
    result: ActionResult
    is_stalled: bool  # rejected, or failing for longer than `outbox.escalate_after`


class ActionHandler(ABC):
    """A subclass must implement `execute_action`. The other methods have defaults.

    For each batch, the worker calls `record_results`, `before_claim` and `after_claim` in one transaction,
    which it repeats after a conflict. It then calls `after_commit`, and `execute_action` for each claim.
    """

    @abstractmethod
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        """Make one attempt. The worker passes an exception or a timeout to `plan_retry`."""

    def plan_retry(self, claimed: ClaimedAction, error: Exception, retry_policy: RetryPolicy) -> ActionResult:
        if not retry_policy.is_retryable(claimed.row, error):
            return ActionResult("failed", str(error), failure=True)
        delay_seconds = retry_policy.compute_delay(claimed.row, error)
        return ActionResult("pending", str(error), delay=delay_seconds, failure=True)

    async def record_results(self, unit_of_work: UnitOfWork, attempts: Sequence[FinishedAttempt]) -> None:
        """By default, apply each result to the action's incident as events."""
        events_by_incident_id: dict[int, list[Event]] = defaultdict(list)
        for attempt in attempts:
            action, result = attempt.claimed.action, attempt.result
            events = list(result.events)
            if result.state != "pending":
                events.append(
                    ActionFinished(action, ResultState(result.state), result.detail, result.owns_cordon)
                )
            elif attempt.is_stalled:
                events.append(ActionStalled(action, result.detail))
            if events:
                events_by_incident_id[attempt.claimed.incident.id] += events
        await unit_of_work.apply_to_incidents(events_by_incident_id)

    async def before_claim(self, unit_of_work: UnitOfWork) -> None:
        """Add, merge or reorder actions. Not called on standby or during shutdown."""
        return

    async def after_claim(
        self, unit_of_work: UnitOfWork, claims: Sequence[ClaimedAction], *, has_backlog: bool
    ) -> None:
        """`has_backlog` is true if the concurrency limit may have left due actions unclaimed."""
        return

    def after_commit(self, attempts: Sequence[FinishedAttempt], claims: Sequence[ClaimedAction]) -> None:
        """The results of `attempts` and the leases of `claims` are now stored."""
        return

    def get_next_batch_delay(self) -> float | None:
        """Return the seconds after which the next batch runs, whether or not the worker is woken.

        With None, the next batch runs at the next wake-up.
        """
        return None

    async def before_shutdown(self) -> None:
        """Called after the last result is stored, while the connectors are still open."""
        return
