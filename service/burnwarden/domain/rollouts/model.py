"""A rollout and its nodes. `Rollout` is stored as JSON, so a new field needs a default."""

from enum import StrEnum

from msgspec import Struct, field

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.stored import StoredStruct


class RolloutState(StrEnum):
    RUNNING = "running"  # also while it waits; see `Rollout.wait_reason`
    PAUSED = "paused"  # by an operator
    HALTED = "halted"  # by a failed node
    ABORTED = "aborted"
    COMPLETED = "completed"


class RolloutNodeState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"  # the repair loop has it
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class RolloutNode(Struct, kw_only=True):
    name: str
    position: int  # in the initial plan
    state: RolloutNodeState = RolloutNodeState.PENDING
    incident_id: int | None = None
    detail: str = ""
    started_at: float | None = None
    ended_at: float | None = None


class Rollout(StoredStruct, kw_only=True):
    id: int = 0  # 0 until stored
    task: str
    reason: str
    by: str
    hostlist: str
    scope: str
    max_unavailable: int
    max_failures: int = 0  # it halts at the next failure after this many
    evict: bool = False
    ignore_budget: bool = False
    started_at: float
    ended_at: float | None = None  # when it had no pending or active node left
    state: RolloutState = RolloutState.RUNNING
    state_reason: str = ""  # why it is paused, halted or aborted
    wait_reason: str = ""  # why a running rollout starts no further node
    waiting_since: float | None = None  # since when it has had a `wait_reason` and no active node
    is_wait_reported: bool = False  # that wait has an open incident
    node_counts: dict[RolloutNodeState, int] = field(default_factory=dict)
    accepted_failures: int = 0  # the failed count when an operator last resumed it after a halt
    passed_seconds: float = 0  # the total duration of the nodes that passed
    revision: int = 0  # incremented by every write

    def count_nodes(self, *states: RolloutNodeState) -> int:
        """Count the nodes in `states`, or all nodes if none is given."""
        return sum(self.node_counts.get(state, 0) for state in states or RolloutNodeState)

    @property
    def width(self) -> int:
        """How many nodes may be active: one until a node has passed."""
        return self.max_unavailable if self.count_nodes(RolloutNodeState.PASSED) else 1

    def move_nodes(self, source: RolloutNodeState, target: RolloutNodeState, count: int = 1) -> None:
        self.node_counts[source] = self.count_nodes(source) - count
        self.node_counts[target] = self.count_nodes(target) + count

    def pause(self, description: str) -> None:
        self._change_state("paused", (RolloutState.RUNNING,), RolloutState.PAUSED, description)

    def resume(self) -> None:
        if self.state == RolloutState.HALTED:
            self.accepted_failures = self.count_nodes(RolloutNodeState.FAILED)
        self._change_state("resumed", (RolloutState.PAUSED, RolloutState.HALTED), RolloutState.RUNNING, "")

    def abort(self, description: str) -> None:
        sources = (RolloutState.RUNNING, RolloutState.PAUSED, RolloutState.HALTED)
        self._change_state("aborted", sources, RolloutState.ABORTED, description)

    def _change_state(
        self, verb: str, sources: tuple[RolloutState, ...], target: RolloutState, description: str
    ) -> None:
        if self.state not in sources:
            raise RejectedError(f"rollout {self.id} is {self.state}, so it cannot be {verb}")
        self.state, self.state_reason, self.wait_reason = target, description, ""
        self.waiting_since, self.is_wait_reported = None, False
